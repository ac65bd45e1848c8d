"""Bayesian identification of nonlinear dynamical systems."""

import lazy_loader
import wrapt

from ._runtime.settings import configure_jax

# At once if JAX is loaded, or else when it is: `jaxsysid --help` need not wait for it.
wrapt.register_post_import_hook(configure_jax, "jax")

# The exports are listed in `__init__.pyi` and load on first use, because arviz and
# matplotlib take longer to import than a small fit takes to run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
