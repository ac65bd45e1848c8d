"""Forces that depend on a displacement, a velocity and their history."""
