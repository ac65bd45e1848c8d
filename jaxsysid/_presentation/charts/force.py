"""The restoring force, and its split into a spring and a damper."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from .marks import REFERENCE, Chart, Mark, Panel
from .prediction import SIGMAS

SITES = "displacement", "velocity", "restoring_force"
_MOST_DRAWS, _MOST_SAMPLES, _MOST_DOTS = 100, 3000, 1500
_KNOTS = 25


def restoring_force(tree: xr.DataTree) -> Chart:
    """The force along the record, and `spring(z) + damper(v)` fitted to each draw of it.

    That sum is the law itself for terms of one variable each. Dots that leave the curves
    show the rest, such as hysteresis or a term in `z^2 v`.
    """
    z, v, force = _trajectories(tree)
    *names, force_label = (_label(tree, site) for site in SITES)
    knots = _knots(z[0]), _knots(v[0])
    curves = [_split(*draw, knots) for draw in zip(z, v, force, strict=True)]
    springs, dampers = (np.array(parts) for parts in zip(*curves, strict=True))
    dots = np.random.default_rng(0).permutation(z.shape[1])[:_MOST_DOTS]
    z, v, force = z[0, dots], v[0, dots], force[0, dots]

    def cloud(x: np.ndarray, y: np.ndarray) -> Mark:
        return Mark("points", x, y, colour=REFERENCE, label="along the record, one draw")

    def law(title: str, axis: int, y: np.ndarray, draws: np.ndarray) -> list[Panel]:
        """A curve, and again less a straight line, where a narrow band shows."""
        x, at = (z, v)[axis], knots[axis]
        mean, reach = draws.mean(0), SIGMAS * draws.std(0)
        straight = np.polynomial.Polynomial.fit(at, mean, 1)

        def less(line: np.polynomial.Polynomial) -> tuple[Mark, ...]:
            curve = mean - line(at)
            band = Mark("band", at, curve, reach, label=f"mean ± {SIGMAS} sd")
            return cloud(x, y - line(x)), band, Mark("line", at, curve)

        rest = less(straight)
        # A straight law leaves only the error of the split, which must not look large.
        size = max(abs(rest[0].y).max(), (abs(rest[1].y) + reach).max())
        size = 1.05 * max(size, 0.02 * np.ptp(force))
        name, limits = names[axis], (-size, size)
        return [
            Panel(less(0 * straight), title, name),
            Panel(rest, f"{title} less a straight line", name, y_range=limits),
        ]

    columns = (
        [
            Panel((cloud(x, force),), "Whole force", name, force_label)
            for x, name in zip((z, v), names, strict=True)
        ],
        law("Spring", 0, force - np.interp(v, knots[1], dampers[0]), springs),
        law("Damper", 1, force - np.interp(z, knots[0], springs[0]), dampers),
    )
    return Chart(tuple(column[row] for row in (0, 1) for column in columns), 3, 2.6)


def _trajectories(tree: xr.DataTree) -> np.ndarray:
    """Displacement, velocity and force as `(3, draws, samples)`, thinned."""
    group = getattr(tree, "children", {}).get("posterior_predictive", {})
    if not all(site in group for site in SITES):
        raise ValueError(
            "The restoring force needs jaxsysid.predict(model.restoring_force, fit, "
            f"record), or a prediction with the sites {SITES}."
        )
    series = [group[site].to_numpy() for site in SITES]
    series = [x.reshape(-1, x.shape[-1]) for x in series]
    draws, length = series[0].shape
    # At random, since an even stride may beat with the motion.
    samples = np.random.default_rng(0).permutation(length)[:_MOST_SAMPLES]
    kept = np.array([x[:: -(-draws // _MOST_DRAWS), samples] for x in series])
    kept = kept[:, np.isfinite(kept).all((0, 2))]
    if not kept.size or not np.ptp(kept[:2, 0], axis=1).all():
        raise ValueError("The simulations blow up or never move, so they show no force.")
    return kept


def _label(tree: xr.DataTree, site: str) -> str:
    name = site.removeprefix("restoring_")
    unit = tree["posterior_predictive"][site].attrs.get("units")
    return f"{name} ({unit})" if unit else name


def _knots(x: np.ndarray) -> np.ndarray:
    """Closer where the samples crowd, as they do where friction sticks."""
    even = np.linspace(0, 1, _KNOTS * 2)
    return (np.quantile(x, even) + x.min() + even * np.ptp(x)) / 2


def _split(
    z: np.ndarray, v: np.ndarray, force: np.ndarray, knots: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The spring and the damper at their knots, by least squares on straight pieces."""
    bases, bends = [], []
    for x, at in zip((z, v), knots, strict=True):
        ends = np.pad(at, 1, "edge")
        bases.append(BSpline.design_matrix(x, ends, 1, extrapolate=True))
        slopes = np.diff(np.eye(len(at)), axis=0) / np.diff(at)[:, None]
        bends.append(np.diff(slopes, axis=0) * np.diff(at).mean())
    # Cross terms get columns of their own, or they would ripple through both curves.
    a, b = (
        (x - np.clip(0, at[0], at[-1])) / np.ptp(at)
        for x, at in zip((z, v), knots, strict=True)
    )
    cross = np.column_stack([a * b, a**2 * b, a * b**2])
    design: Any = sparse.hstack([*bases, cross])
    # On a single orbit they mimic the curves, which must then win.
    ridge = 1e-3 * np.diag((cross**2).sum(0))
    gram = (design.T @ design).toarray() + 1e-9 * np.eye(design.shape[1])

    def solve(stiffness: np.ndarray) -> list[np.ndarray]:
        # A little stiffness always bridges knots without samples.
        penalties = ((s + 1e-3) * b.T @ b for s, b in zip(stiffness, bends, strict=True))
        weights = np.linalg.solve(gram + block_diag(*penalties, ridge), design.T @ force)
        return np.split(weights, np.cumsum([len(at) for at in knots]))

    # Hysteresis leaves a scatter, which a curve that bends no more must not follow.
    rough = solve(np.zeros(2))
    scatter = np.var(force - design @ np.concatenate(rough)) + np.finfo(float).tiny
    curved = [
        np.var(np.interp(x, at, y) - np.polynomial.Polynomial.fit(at, y, 1)(x))
        for x, at, y in zip((z, v), knots, rough, strict=False)
    ]
    spring, damper, _ = solve(10 * len(force) * (scatter / np.add(scatter, curved)) ** 3)
    at_rest = np.interp(0, knots[1], damper)
    return spring + at_rest, damper - at_rest
