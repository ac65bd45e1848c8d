"""Figures, the dashboard and the command line."""
