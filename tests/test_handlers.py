"""A program means under `fit` what it means under numpyro."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import cond, scan
from numpyro.infer.reparam import LocScaleReparam
from numpyro.infer.util import log_density
from scipy import special, stats

import jaxsysid as jsi
from jaxsysid._target.staging import stage

Y = np.random.default_rng(0).normal(1, 1, 6)
SEEN = np.arange(6) != 3
WEIGHTS = np.array([1.0, 5.0, 25.0])


def two():
    a, b = sample("a", dist.Normal()), sample("b", dist.Normal())
    sample("y", dist.Normal(a + b, 1), obs=Y)


def nested():
    a = sample("a", dist.Normal())
    sample("y", dist.Normal(sample("b", dist.Normal(a, 0.7)), 1), obs=Y)


def observing(observe):
    return lambda: observe(sample("a", dist.Normal()))


def scale_over_an_event(a):
    with plate("rows", 3), handlers.scale(scale=WEIGHTS):
        noise = dist.Normal(a * np.ones(3), 3).to_event(1)
        sample("y", noise, obs=np.resize(Y, (3, 3)) + np.eye(3))


def scale_wider_than_the_site(a):
    with handlers.scale(scale=WEIGHTS[:, None] / 10):
        sample("y", dist.Normal(a, 2), obs=Y)


def mask_over_an_event(a):
    with plate("rows", 2), handlers.mask(mask=np.array([False, True])):
        sample("y", dist.Normal(a * np.ones(3)).to_event(1), obs=Y.reshape(2, 3))


def factor_in_a_plate(a):
    with plate("rows", 3):
        numpyro.factor("f", -((a - 1) ** 2))


def with_a_param(a):
    sample("y", dist.Normal(a + numpyro.param("b", 0.5), 1), obs=Y)


def in_a_scan(a):
    def step(level, y):
        sample("y", dist.Normal(a + 0.2 * level, 1), obs=y)
        return y, None

    scan(step, 0.0, jnp.asarray(Y))


def latents_in_a_scan():
    def step(level, y):
        level = sample("x", dist.Normal(level, 1))
        sample("y", dist.Normal(level, 1), obs=y)
        return level, None

    scan(step, 0.0, jnp.asarray(Y[:2]))


def in_a_cond(a):
    def branch(shift):
        return lambda _: sample("b", dist.Normal(shift, 1.0))

    sample("y", dist.Normal(a + cond(a > 0, branch(1.0), branch(0.9), None), 1), obs=Y)


def scaled_prior(scale):
    with handlers.scale(scale=scale):
        a = sample("a", dist.Normal())
    sample("y", dist.Normal(a, 1), obs=Y)


def with_a_key():
    a = sample("a", dist.Normal(), rng_key=jax.random.key(1))
    sample("y", dist.Normal(a, 1), obs=Y)


B_IS_THREE = handlers.trace(
    handlers.substitute(lambda: sample("b", dist.Normal()), {"b": 3.0})
)
# The program, and the constant of numpyro's density that is no part of the evidence.
PROGRAMS = {
    "condition": (handlers.condition(two, {"b": 3.0}), 0),
    "substitute": (handlers.substitute(two, {"b": 3.0}), stats.norm.logpdf(3)),
    "substitute a child": (handlers.substitute(nested, {"b": 2.0}), 0),
    "substitute a parent": (
        handlers.substitute(nested, {"a": 2.0}),
        stats.norm.logpdf(2),
    ),
    "replay": (handlers.replay(two, B_IS_THREE.get_trace()), stats.norm.logpdf(3)),
    "do": (handlers.do(nested, {"a": 2.0}), 0),
    "seed": (handlers.seed(two, 0), 0),
    "seed a scan": (handlers.seed(latents_in_a_scan, 0), 0),
    "rng_key": (with_a_key, 0),
    "block": (handlers.block(handlers.seed(two, 0), hide=["b"]), 0),
    "scope": (handlers.scope(two, "rig", "_"), 0),
    "lift": (handlers.lift(observing(with_a_param), {"b": dist.Normal()}), 0),
    "param": (observing(with_a_param), 0),
    "reparam": (handlers.reparam(nested, {"b": LocScaleReparam(0)}), 0),
    "scale": (handlers.scale(two, 0.5), 0),
    "scale a prior": (partial(scaled_prior, 25.0), 0),
    "scale an event": (observing(scale_over_an_event), 0),
    "scale widely": (observing(scale_wider_than_the_site), 0),
    "mask an event": (observing(mask_over_an_event), 0),
    "factor": (observing(factor_in_a_plate), 0),
    "scan": (observing(in_a_scan), 0),
    "cond": (observing(in_a_cond), 0),
}


def assert_matches(fit, name, grid, log_densities, log_cell, constant=0):
    weights = special.softmax(log_densities)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    draws = fit.posterior[name].to_numpy().reshape(2000, -1)[:, 0]
    evidence = special.logsumexp(log_densities) + log_cell - constant
    assert fit.attrs["log_evidence"] == pytest.approx(evidence, abs=0.06)
    assert draws.mean() == pytest.approx(mean, abs=0.12 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.1)


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
@pytest.mark.parametrize(("model", "constant"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_posterior_is_numpyros_own_density(model, constant):
    fit = jsi.fit(model)
    shapes = {name: x.shape[2:] for name, x in fit.prior.data_vars.items()}
    size, axis = fit.attrs["parameters"], np.linspace(-7, 7, 281)
    grid = np.stack(np.meshgrid(*[axis] * size), -1).reshape(-1, size)

    def density(point):
        parts = zip(shapes.items(), jnp.split(point, len(shapes)), strict=True)
        return log_density(model, (), {}, {n: x.reshape(s) for (n, s), x in parts})[0]

    values = np.asarray(jax.jit(jax.vmap(density))(grid))
    assert_matches(
        fit, next(iter(shapes)), grid[:, 0], values, size * np.log(0.05), constant
    )


def assert_mean_of(fit, y):
    grid = np.linspace(-7, 7, 1401)
    values = stats.norm.logpdf(grid) + stats.norm.logpdf(y[:, None], grid).sum(0)
    assert_matches(fit, "a", grid, values, np.log(0.01))


def with_obs_mask(y, seen):
    a = sample("a", dist.Normal())
    with plate("t", len(seen)):
        sample("y", dist.Normal(a, 1), obs=y, obs_mask=seen)


def test_samples_that_obs_mask_hides_cost_no_parameters_and_are_drawn():
    rng = np.random.default_rng(0)
    y, seen = rng.normal(1, 1, 600), rng.random(600) < 0.4
    fit = jsi.fit(with_obs_mask, np.where(seen, y, np.nan), seen)
    assert (fit.attrs["parameters"], fit.attrs["observations"]) == (1, seen.sum())
    assert_mean_of(fit, y[seen])
    imputed = fit.posterior["y"].to_numpy()
    assert (imputed[..., seen] == y[seen]).all()
    np.testing.assert_allclose(imputed[..., ~seen].std((0, 1)), 1, atol=0.08)
    new = jsi.predict(with_obs_mask, fit, None, SEEN).posterior_predictive["y"]
    np.testing.assert_allclose(new.std(("chain", "draw")), np.ones(6), atol=0.08)


def test_a_hidden_sample_that_later_ones_read_is_inferred():
    def model():
        def step(last, row):
            y = sample("y", dist.Normal(last, 1), obs=row[0], obs_mask=row[1])
            return y, None

        scan(step, sample("a", dist.Normal()), (jnp.asarray(Y), jnp.asarray(SEEN)))

    fit, times = jsi.fit(model), np.flatnonzero(SEEN) + 2
    walk = stats.multivariate_normal(cov=np.minimum.outer(times, times))
    assert fit.attrs["parameters"] == 2
    assert fit.attrs["log_evidence"] == pytest.approx(walk.logpdf(Y[SEEN]), abs=0.05)
    hidden = fit.posterior["y"][..., 3]
    assert hidden.mean().item() == pytest.approx((Y[2] + Y[4]) / 2, abs=0.07)


def partly_masked(used):
    a = sample("a", dist.Normal())
    with plate("t", 2), handlers.mask(mask=np.array([True, False])):
        b = sample("b", dist.Normal(0, 1e-6))
    sample("y", dist.Normal(a + b[used], 1), obs=Y)


def test_a_masked_latent_that_nothing_reads_integrates_out():
    assert_mean_of(jsi.fit(partly_masked, 0), Y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (partial(partly_masked, 1), "'b' is improper"),
        (handlers.mask(two, False), "improper|no latent|NaN"),
        (handlers.block(two, hide=["b"]), "random numbers that belong to no site"),
    ],
)
def test_what_has_no_density_under_numpyro_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        jsi.fit(model)


def custom_jvp(slope):
    function = jax.custom_jvp(lambda x: 3 * x)
    function.defjvp(lambda x, dx: (function(*x), slope * dx[0]))
    return function


def custom_vjp(slope):
    function = jax.custom_vjp(lambda x: 3 * x)
    function.defvjp(lambda x: (function(x), None), lambda _, dy: (slope * dy,))
    return function


@pytest.mark.parametrize("make", [custom_jvp, custom_vjp])
def test_an_edited_derivative_rule_is_never_stale(make):
    derivative = jax.jit(lambda staged: jax.grad(staged)(1.0))
    staged = [stage(jax.jit(make(slope)), 1.0) for slope in (1.5, 3.5, 3.5)]
    assert list(map(derivative, staged)) == [1.5, 3.5, 3.5]
    assert staged[1].graph is staged[2].graph
