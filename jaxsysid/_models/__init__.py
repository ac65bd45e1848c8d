"""Ready parts for models. Each is or builds an ordinary numpyro program."""
