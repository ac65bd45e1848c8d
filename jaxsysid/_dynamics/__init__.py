"""Integration of a vector field onto the sample times of a record."""
