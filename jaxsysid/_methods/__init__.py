"""Inference methods, one file each. They know nothing of ODEs, files or plots."""
