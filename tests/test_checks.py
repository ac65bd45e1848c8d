from contextlib import nullcontext

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import signal, stats

import jaxsysid as jsi
from jaxsysid._analysis.checks.calibration import _experiments
from jaxsysid._target.program_target import ProgramTarget

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X @ [8.0, -11.0, 3.0] + RNG.normal(0, 0.3, 200)


def test_products_that_alone_are_fixed_are_named():
    def model():
        beta = numpyro.sample("beta", dist.Uniform(2, 20))
        gamma = numpyro.sample("gamma", dist.Uniform(0, 2))
        delta = numpyro.sample("delta", dist.Uniform(-2, 2))
        k = numpyro.sample("k", dist.Uniform(0, 10))
        mean = X[:, 0] * beta * gamma + X[:, 1] * beta * delta + X[:, 2] * k
        numpyro.sample("y", dist.Normal(mean, 0.3), obs=Y)

    found = jsi.identifiability(jsi.fit(model))
    assert found.free == ("beta", "gamma", "delta")
    assert found.fixed == ("beta * gamma", "beta * delta")
    assert found.contraction["k"] > 0.999


def test_sums_and_unused_parameters_are_named():
    def model():
        w = numpyro.sample("w", dist.Normal(0, 10).expand([5]))
        mean = X[:, 0] * (w[0] + 2 * w[1]) + X[:, 1] * w[2] + X[:, 2] * w[3]
        numpyro.sample("y", dist.Normal(mean, 0.3), obs=Y)

    found = jsi.identifiability(jsi.fit(model))
    assert found.free == ("w[0]", "w[1]", "w[4]")
    assert found.fixed == ("0.5 w[0] + w[1]",)
    # Given w0 + 2 w1, the variances are 4/5 and 1/5 of the prior's.
    np.testing.assert_allclose(found.contraction, [0.2, 0.8, 1, 1, 0], atol=0.15)


def lag(record):
    rate = numpyro.sample("rate", dist.LogUniform(0.1, 10))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-3, 1))
    x = jsi.simulate(lambda t, x, u: u - rate * x, record, 0.0)
    numpyro.sample("y", dist.Normal(x, sigma), obs=record.y)


INPUT = jsi.Record(u=RNG.normal(size=600), dt=0.1)
CLEAN = np.asarray(jsi.simulate(lambda t, x, u: u - 2 * x, INPUT, 0.0))
WHITE = RNG.normal(0, 0.01, 600)


@pytest.mark.parametrize(
    ("error", "white", "independent"),
    [
        (np.where(np.arange(600) % 50, WHITE, np.nan), True, True),
        (signal.lfilter([1], [1, -0.7], WHITE), False, True),
        (WHITE + 0.01 * np.roll(INPUT.u, 5), True, False),
    ],
    ids=["white with gaps", "coloured", "an echo of the input"],
)
def test_residual_tests_tell_the_faults_apart(error, white, independent):
    with nullcontext() if white and independent else pytest.warns(jsi.MisfitWarning):
        found = jsi.residuals(jsi.fit(lag, INPUT.replace(y=CLEAN + error)))
    row = found.table.loc["y"]
    assert (row["whiteness_p"] > 0.01, row["input_p"] > 0.01) == (white, independent)
    assert found.passed == (white and independent)
    if not white:
        assert row["lag_1"] == pytest.approx(0.7, abs=0.1)
    if not independent:
        assert np.abs(found.input_correlation["y"]).argmax() == 5


class Overconfident(dist.Normal):
    """Simulates its scale, but scores as if the noise were a quarter of that."""

    def log_prob(self, value):
        return dist.Normal(self.loc, self.scale / 4).log_prob(value)


def mean_of(noise):
    def model(y):
        numpyro.sample("y", noise(numpyro.sample("mu", dist.Normal()), 1.0), obs=y)

    return model


def test_calibration_finds_the_exact_ranks():
    model, y = mean_of(dist.Normal), np.zeros(10)
    found = jsi.calibrate(model, y)
    experiments = _experiments(ProgramTarget(model, [y]), 100, np.random.default_rng(0))
    exact = [
        stats.norm(x["y"].sum() / 11, 11**-0.5).cdf(truth["mu"])
        for truth, x in experiments
    ]
    np.testing.assert_allclose(found.ranks["mu"], exact, atol=0.05)
    assert found.passed
    az.plot_ecdf_pit(found.tree, backend="none")


def test_calibration_catches_a_wrong_likelihood():
    assert not jsi.calibrate(mean_of(Overconfident), np.zeros(10), runs=30).passed
