"""Checks that a careful user runs, each one call."""
