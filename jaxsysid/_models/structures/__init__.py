"""Masses joined by force terms, and the sensors on them."""
