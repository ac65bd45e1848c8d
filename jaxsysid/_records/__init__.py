"""Experiments: the `Record`, its input between samples, and file readers."""
