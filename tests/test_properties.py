"""Properties of the weights, the resampling and the transforms, on generated input."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from jaxsysid._dynamics.control import Resolution
from jaxsysid._numerics import mixture, weights
from jaxsysid._numerics.transport import fit_transport
from jaxsysid._target.program_target import ProgramTarget
from jaxsysid._target.summary import summarise

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
LOG_WEIGHTS = arrays(
    float,
    st.integers(1, 60),
    elements=st.floats(-1e12, 1e3) | st.floats(-5, 5) | st.just(-np.inf),
).filter(lambda x: np.isfinite(x).any())
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)


@seeded
@given(LOG_WEIGHTS)
def test_weights_agree_with_scipy(log_weights):
    shares = weights.normalise(log_weights)
    np.testing.assert_allclose(shares, special.softmax(log_weights), atol=1e-12)
    expected = special.logsumexp(log_weights) - np.log(len(log_weights))
    assert weights.log_mean(log_weights) == pytest.approx(expected)
    assert weights.effective_size(log_weights) == pytest.approx(1 / (shares @ shares))


@seeded
@given(LOG_WEIGHTS, st.integers(1, 200), SEEDS)
def test_resampling_gives_each_particle_its_share_to_within_one(log_weights, count, rng):
    copies = np.bincount(
        weights.resample(rng, log_weights, count), minlength=len(log_weights)
    )
    assert np.abs(copies - count * special.softmax(log_weights)).max() < 1 + 1e-9
    assert not copies[np.isinf(log_weights)].any()


@seeded
@given(LOG_WEIGHTS, st.floats(0.1, 0.9))
def test_the_exponent_is_the_largest_that_keeps_the_ess(gain, ess):
    exponent, needed = (
        weights.largest_exponent(gain, 1.0, ess),
        ess * np.isfinite(gain).sum(),
    )
    assert weights.effective_size(exponent * gain) >= needed
    assert exponent == 1 or weights.effective_size(1.02 * exponent * gain) < needed


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_tail(shape):
    draws = stats.genpareto(shape).rvs(100_000, random_state=0)
    assert weights.pareto_k(np.log(draws)) == pytest.approx(shape, abs=0.15)


@seeded
@given(SEEDS, arrays(float, 3, elements=st.floats(-15, 15)))
def test_a_mixtures_density_is_scipys_in_any_units(rng, exponents):
    standard, units = rng.normal(size=(50, 3)), 10**exponents
    found = mixture.single(standard * units)
    expected = stats.multivariate_t(
        standard.mean(0), np.cov(standard.T, ddof=0), found.dof
    )
    density = found.log_density(standard * units) + np.log(units).sum()
    np.testing.assert_allclose(density, expected.logpdf(standard), atol=1e-8)


@seeded
@given(SEEDS, st.floats(0.2, 1))
def test_a_bend_straightens_inverts_and_keeps_volumes(rng, curvature):
    long = rng.normal(size=400)
    theta = np.column_stack(
        [long, long + 0.1 * curvature * long**2 + 1e-3 * rng.normal(size=400)]
    )
    bend = fit_transport(theta)
    straight = bend.straighten(theta)
    assert np.linalg.det(np.cov(straight.T)) < 0.05 * np.linalg.det(np.cov(theta.T))
    np.testing.assert_allclose(bend.restore(straight), theta, atol=1e-10)
    steps = 1e-5 * np.eye(2)
    jacobian = (
        bend.straighten(theta[0] + steps) - bend.straighten(theta[0] - steps)
    ) / 2e-5
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-6)


def constrained():
    top = numpyro.sample("top", dist.LogNormal())
    numpyro.sample("below", dist.Uniform(0, top))
    numpyro.sample("shares", dist.Dirichlet(np.ones(3)))
    numpyro.sample("y", dist.Normal(top), obs=0.0)


@pytest.fixture(scope="module")
def target():
    return ProgramTarget(constrained, ())


@settings(seeded, max_examples=15)
@given(arrays(float, (5, 4), elements=st.floats(-8, 8)))
def test_flat_vectors_survive_the_round_trip_through_the_sites(target, theta):
    values = summarise(target, theta, Resolution(), False).values
    assert (values["below"] < values["top"]).all()
    np.testing.assert_allclose(values["shares"].sum(-1), 1)
    again = target.program.unconstrain(values, 5, np.random.default_rng(0))
    np.testing.assert_allclose(again, theta, atol=1e-7)
