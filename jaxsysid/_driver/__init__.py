"""The one run loop, and the one writer of results."""
