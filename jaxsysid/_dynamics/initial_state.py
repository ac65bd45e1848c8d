"""Initial states whose leaves may be priors."""

from itertools import count

import jax
import numpyro
from numpyro.distributions import Distribution
from numpyro.handlers import trace
from numpyro.primitives import _PYRO_STACK

from .state import PyTree

# Marks, in `infer`, a site that already has a name of its own for each record.
INITIAL_STATE = "initial_state"


def sample_initial_state(x0: PyTree) -> tuple[PyTree, list[str]]:
    """Replace each prior in `x0` by a sample site; also return the sites' names.

    The sites are `x0_0`, `x0_1` (or `x0_z` for a dict, `x0` for a single leaf). Later
    records in the same program get `x0_0@1`, `x0_0@2`, and so on.
    """
    paths, structure = jax.tree.flatten_with_path(
        x0, is_leaf=lambda leaf: isinstance(leaf, Distribution)
    )
    leaves, names = [], []
    for path, leaf in paths:
        if isinstance(leaf, Distribution):
            if not in_program():
                raise ValueError(
                    "x0 holds a prior, so simulate must run inside a numpyro program: "
                    "pass the model to fit or predict, or give x0 as numbers."
                )
            key = jax.tree_util.keystr(path, simple=True, separator="_")
            names.append(_unused(f"x0_{key}" if key else "x0"))
            leaf = numpyro.sample(names[-1], leaf, infer={INITIAL_STATE: True})
        leaves.append(leaf)
    return jax.tree.unflatten(structure, leaves), names


def in_program() -> bool:
    """Whether any numpyro handler is active."""
    return bool(_PYRO_STACK)


def _unused(name: str) -> str:
    # Every numpyro inference routine traces the program, so its trace knows the names
    # in use. A `scope` handler's prefix is ignored: the suffix then only errs on the
    # side of being unique.
    taken = {
        site.rpartition("/")[2]
        for handler in _PYRO_STACK
        if isinstance(handler, trace)
        for site in handler.trace
    }
    candidates = (f"{name}@{index}" if index else name for index in count())
    return next(candidate for candidate in candidates if candidate not in taken)
