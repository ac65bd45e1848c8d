import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import jaxsysid as jsi

X = np.linspace(-1, 1, 40)
Y = 0.3 + X + 0.3 * X**2 + np.random.default_rng(3).normal(0, 0.3, 40)


def polynomial(degree, rows=slice(None)):
    def model(x, y):
        w = numpyro.sample("w", dist.Normal(0, 1).expand([degree + 1]))
        numpyro.sample(
            "y", dist.Normal(np.vander(x[rows], degree + 1) @ w, 0.3), obs=y[rows]
        )

    return model


def exact(degree):
    """The evidence, and the posterior's mean and covariance."""
    design = np.vander(X, degree + 1)
    evidence = stats.multivariate_normal(
        cov=design @ design.T + 0.09 * np.eye(40)
    ).logpdf(Y)
    covariance = np.linalg.inv(design.T @ design / 0.09 + np.eye(degree + 1))
    return evidence, covariance @ design.T @ Y / 0.09, covariance


MODELS = {"line": polynomial(1), "parabola": polynomial(2)}


@pytest.fixture(scope="module")
def choice():
    # Enough draws that the criteria's Monte Carlo error is a sixth of their tolerance.
    return jsi.select(
        MODELS, X, Y, method=jsi.TMCMC(draws=4000), prior={"parabola": 1, "line": 3}
    )


def test_probabilities_are_the_exact_ones(choice):
    odds = 3 * np.exp(exact(1)[0] - exact(2)[0])
    assert choice.probabilities["line"] == pytest.approx(odds / (1 + odds), abs=0.01)
    assert choice.probabilities.sum() == pytest.approx(1)
    assert 0 < choice.probability_se["line"] < 0.01
    assert "parabola" in repr(choice)


def test_the_ockham_term_is_the_relative_entropy(choice):
    _, mean, covariance = exact(2)
    entropy = (
        np.trace(covariance) + mean @ mean - 3 - np.linalg.slogdet(covariance)[1]
    ) / 2
    row = choice.table.loc["parabola"]
    assert row["ockham"] == pytest.approx(entropy, abs=0.1)
    assert row["data_fit"] - row["ockham"] == pytest.approx(row["log_evidence"])


def test_criteria_match_their_closed_forms(choice):
    design, (_, mean, covariance) = np.vander(X, 3), exact(2)

    def deviance(w):
        return -2 * stats.norm(design @ w, 0.3).logpdf(Y).sum()

    least = deviance(np.linalg.lstsq(design, Y)[0])
    leverage = np.einsum("nd,de,ne->n", design, covariance, design) / 0.09
    residual = Y - design @ mean
    left_out = stats.norm(0, 0.3 / np.sqrt(1 - leverage)).logpdf(
        residual / (1 - leverage)
    )
    penalty = leverage**2 / 2 + leverage * residual**2 / 0.09
    within = stats.norm(0, 0.3 * np.sqrt(1 + leverage)).logpdf(residual)
    row = choice.table.loc["parabola"]
    expected = {
        "aic": least + 6,
        "aicc": least + 2 * 40 * 3 / 36,
        "bic": least + 3 * np.log(40),
        "bic2": least + 3 * np.log(40 / (2 * np.pi)),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-3)
    assert row["dic"] == pytest.approx(deviance(mean) + 2 * leverage.sum(), abs=0.3)
    assert row["loo"] == pytest.approx(-2 * left_out.sum(), abs=0.3)
    assert row["waic"] == pytest.approx(-2 * (within - penalty).sum(), abs=0.3)


def test_waic_passes_through_arviz(choice):
    table = az.compare(
        {name: jsi.waic(fit) for name, fit in choice.fits.items()}, round_to="none"
    )
    np.testing.assert_allclose(-2 * table["elpd"], choice.table["waic"][table.index])


def test_the_average_prediction_weighs_each_model(choice):
    new = np.array([-3.0, 0.0, 3.0])
    tree = choice.predict(new, np.zeros(3))
    means = [np.vander(new, degree + 1) @ exact(degree)[1] for degree in (1, 2)]
    found = tree.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, choice.probabilities.to_numpy() @ means, atol=0.12)
    share = (tree.sample_stats["model"] == "line").mean()
    assert share.item() == pytest.approx(choice.probabilities["line"], abs=0.002)


def test_identical_models_are_equally_probable():
    choice = jsi.select({"a": polynomial(1), "b": polynomial(1)}, X, Y)
    np.testing.assert_allclose(choice.probabilities, 0.5, atol=0.01)


def test_a_flat_likelihood_returns_the_model_prior():
    def flat(size):
        def model():
            numpyro.sample("w", dist.Normal().expand([size]))
            numpyro.sample("y", dist.Normal(), obs=0.0)

        return model

    choice = jsi.select({"small": flat(1), "large": flat(3)}, prior=[0.2, 0.8])
    np.testing.assert_allclose(choice.probabilities, [0.2, 0.8], atol=0.01)


def test_different_samples_are_refused(choice):
    with pytest.raises(ValueError, match="different numbers of samples"):
        jsi.select({"all": polynomial(1), "most": polynomial(1, slice(1, None))}, X, Y)
    with pytest.raises(ValueError, match="scored different samples"):
        jsi.compare({**choice.fits, "other": jsi.fit(polynomial(1), X, Y[::-1] + 1)})


def test_an_unconverged_fit_leaves_no_probabilities(choice):
    with pytest.warns(jsi.ConvergenceWarning, match="max_simulations"):
        short = jsi.fit(polynomial(1), X, Y, method=jsi.TMCMC(max_simulations=100))
    assert short.attrs["converged"] == 0
    assert np.isnan(short.attrs["log_evidence"])
    assert jsi.compare({**choice.fits, "short": short})["probability"].isna().all()


@pytest.mark.parametrize("offset", [900, -900])
def test_stacking_survives_huge_pointwise_values(offset):
    def one_term(bonus):
        def model():
            numpyro.factor(
                "all", offset + bonus - numpyro.sample("w", dist.Normal()) ** 2
            )

        return model

    table = jsi.compare({"worse": jsi.fit(one_term(0)), "better": jsi.fit(one_term(5))})
    assert table.loc["better", "stacking_weight"] > 0.95
    expected = offset + 5 - np.log(3) / 2
    assert table.loc["better", "log_evidence"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("prior", [[1], {"line": 1, "cubic": 1}, [-1, 2]])
def test_a_bad_model_prior_is_named(prior):
    with pytest.raises(ValueError, match="prior"):
        jsi.select(MODELS, X, Y, prior=prior)


def test_models_may_be_numbered():
    numbered = jsi.select({0: polynomial(0), 1: polynomial(1)}, X, Y)
    assert numbered.best == 1
    assert (numbered.predict(X, Y).sample_stats["model"] == "1").all()
    assert "The data choose “1”" in jsi.dashboard(numbered, simulate=1).html
