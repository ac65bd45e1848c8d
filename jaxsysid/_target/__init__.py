"""A numpyro program as a flat vector, a prior, pointwise terms and a simulator."""
