"""Bayesian identification of nonlinear dynamical systems."""

import lazy_loader

from ._runtime import configure_jax

configure_jax()

# The exports are listed in `__init__.pyi` and load on first use, because arviz and
# matplotlib take longer to import than a small fit takes to run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
