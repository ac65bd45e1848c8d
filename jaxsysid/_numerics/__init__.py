"""Statistics and linear algebra that know of no model and no method."""
