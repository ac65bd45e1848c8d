import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import integrate, signal, stats

import jaxsysid as jsi

TRUE = {
    "y[t-1]": 1.2,
    "y[t-2]": -0.6,
    "u[t-1]": 0.5,
    "y[t-1]^3": -0.05,
    "y[t-2]*u[t-1]": 0.1,
}
SIGMA = 0.02
EXACT = jsi.Conjugate()


def experiment(seed, length=400, memory=0.0):
    rng = np.random.default_rng(seed)
    u, e = rng.uniform(-1, 1, length), rng.normal(0, SIGMA, length)
    y = np.zeros(length)
    for t in range(2, length):
        terms = y[t - 1], y[t - 2], u[t - 1], y[t - 1] ** 3, y[t - 2] * u[t - 1]
        y[t] = np.dot(list(TRUE.values()), terms) + e[t] + memory * e[t - 1]
    return jsi.Record(u=u, y=y, dt=0.1)


TRAIN, TEST = experiment(0), experiment(1)


def site(model, record, **values):
    trace = handlers.trace(handlers.seed(handlers.substitute(model, values), 0))
    return trace.get_trace(record)["y"]


def forecast(model, fit, **options):
    """The error of the mean prediction of `TEST`, and the share inside the 95 % band."""
    draws = jsi.predict(model, fit, TEST, **options).posterior_predictive["y"].to_numpy()
    draws, y = draws.reshape(-1, len(TEST))[:, 2:], TEST.y[2:]
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.sqrt(np.mean((draws.mean(0) - y) ** 2)), np.mean((low < y) & (y < high))


@pytest.fixture(scope="module")
def sparse():
    model = jsi.PolynomialNARX(TRAIN, ny=3, nu=3, degree=3).select_terms(TRAIN)
    return model, jsi.fit(model, TRAIN, method=EXACT)


def test_term_selection_finds_the_true_terms_and_coefficients(sparse):
    model, fit = sparse
    assert set(model.terms) == set(TRUE)
    draws = fit.posterior["coefficients"].to_numpy().reshape(-1, len(TRUE))
    errors = draws.mean(0) - [TRUE[term] for term in model.terms]
    assert (np.abs(errors) < 4 * draws.std(0)).all()
    assert draws.std(0).max() < 0.01


def test_one_step_and_free_run_bands_are_calibrated(sparse):
    step_error, step_share = forecast(*sparse, ahead=1)
    free_error, free_share = forecast(*sparse, given=3)
    assert step_error == pytest.approx(SIGMA, rel=0.15)
    assert 1.5 * SIGMA < free_error < 3 * SIGMA
    assert 0.91 < step_share < 0.99
    assert 0.88 < free_share < 0.99


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_the_evidence_is_that_of_the_marginal_normal():
    record = TRAIN[:60]
    y, u = record.y, record.u
    model = jsi.PolynomialNARX(
        record, 1, 1, 1, nk=1, scale=2.0, sigma=dist.Uniform(0.05, 1)
    )
    size = np.sqrt(np.mean(y**2))
    design = 2 * np.column_stack(
        [np.full(59, size), y[:-1], u[:-1] * size / np.sqrt(np.mean(u**2))]
    )

    def density(sigma):
        return stats.multivariate_normal(
            cov=design @ design.T + sigma**2 * np.eye(59)
        ).pdf(y[1:])

    expected = np.log(
        integrate.quad(density, 0.05, 1, epsabs=0, points=[0.2, 0.3])[0] / 0.95
    )
    exact, annealed = jsi.fit(model, record, method=EXACT), jsi.fit(model, record)
    assert exact.attrs["log_evidence"] == pytest.approx(expected, abs=0.1)
    assert annealed.attrs["log_evidence"] == pytest.approx(expected, abs=0.1)
    spreads = [fit.posterior["w"].std(["chain", "draw"]) for fit in (exact, annealed)]
    np.testing.assert_allclose(*spreads, rtol=0.12)
    fixed = jsi.PolynomialNARX(record, 1, 1, 1, nk=1, scale=2.0, sigma=0.3)
    evidence = jsi.fit(fixed, record, method=EXACT).attrs["log_evidence"]
    assert evidence == pytest.approx(np.log(density(0.3)), abs=1e-8)


def test_orders_compare_on_the_same_samples_even_with_gaps():
    y = TRAIN.y.copy()
    y[100] = np.nan
    record = TRAIN.replace(y=y)
    models = {f"{n}": jsi.PolynomialNARX(record, n, 1, 1, skip=2) for n in (1, 2)}
    choice = jsi.select(models, record, method=EXACT)
    assert choice.probabilities["2"] > 0.999
    assert choice.fits["1"].attrs["observations"] == len(y) - 2 - 3


def test_narmax_innovations_are_those_of_the_inverse_filter():
    model = jsi.PolynomialNARX(TRAIN, 1, 1, 1, terms=["y[t-1]"], ne=1, sigma=0.3)
    found = site(model, TRAIN, w=np.array([0.7]), ma_pacf=np.array([-0.5]))
    errors = signal.lfilter([1], [1, 0.5], TRAIN.y[1:] - 0.7 * TRAIN.y[:-1])
    terms = found["fn"].log_prob(TRAIN.y)
    np.testing.assert_allclose(terms, [0, *stats.norm(0, 0.3).logpdf(errors)], atol=1e-10)


def test_narmax_finds_the_terms_and_the_colour_of_the_noise():
    record = experiment(2, 800, memory=0.7)
    model = jsi.PolynomialNARX(record, 3, 2, 3, ne=1).select_terms(record)
    assert set(model.terms) == set(TRUE)
    posterior = jsi.fit(model, record, method=EXACT).posterior
    assert float(posterior["ma_pacf"].mean()) == pytest.approx(-0.7, abs=0.1)
    assert float(posterior["sigma"].mean()) == pytest.approx(SIGMA, rel=0.1)


@pytest.mark.slow
def test_a_gaussian_process_learns_the_nonlinearity():
    model = jsi.GPNARX(TRAIN, ny=2, nu=1, inducing=30, nk=1)
    fit = jsi.fit(model, TRAIN, method=EXACT)
    assert forecast(model, fit, ahead=1)[0] < 1.15 * SIGMA
    error, share = forecast(model, fit, given=2)
    assert error < 3 * SIGMA
    assert 0.88 < share < 0.99


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_with_every_point_inducing_the_evidence_is_a_full_gaussian_process():
    record = jsi.Record(y=TRAIN.y[10:35], dt=0.1)
    model = jsi.GPNARX(record, ny=1, amplitude=0.7, length=0.5, sigma=0.2)
    centre, size = record.y.mean(), record.y.std()
    x = (record.y[:-1] - centre) / size
    kernel = 9 * (1 + np.outer(x, x)) + 0.49 * np.exp(-2 * np.subtract.outer(x, x) ** 2)
    normal = stats.multivariate_normal(cov=size**2 * kernel + 0.04 * np.eye(len(x)))
    evidence = jsi.fit(model, record, method=EXACT).attrs["log_evidence"]
    assert evidence == pytest.approx(normal.logpdf(record.y[1:] - centre), abs=1e-5)


@pytest.mark.slow
def test_a_network_learns_a_saturation():
    rng = np.random.default_rng(3)
    u, y = rng.normal(size=150), np.zeros(150)
    for t in range(1, 150):
        y[t] = np.tanh(0.8 * y[t - 1] + u[t]) + rng.normal(0, 0.05)
    record = jsi.Record(u=u, y=y, dt=1)
    model = jsi.NeuralNARX(record, ny=1, nu=0, hidden=1)
    start = {
        "w_plane": 0.0,
        "w_hidden": 0.5,
        "w_out": 1.0,
        "amplitude": 1.0,
        "sigma": 0.3,
    }
    fit = jsi.fit(model, record[:100], method=jsi.NUTS(init=start))
    draws = jsi.predict(model, fit, record[100:], given=1).posterior_predictive["y"]
    assert np.std(draws.mean(["chain", "draw"])[1:] - y[101:]) < 0.08


def test_conjugate_refuses_what_is_not_linear():
    def curved(record):
        w = numpyro.sample("w", dist.Normal(0, 1).expand([2]).to_event())
        numpyro.sample(
            "y", dist.Normal(np.e ** w[0] * record.u + w[1], 0.1), obs=record.y
        )

    with pytest.raises(ValueError, match="Conjugate needs normal observations"):
        jsi.fit(curved, TRAIN, method=EXACT)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jsi.PolynomialNARX(2, 2), "training Record"),
        (lambda: jsi.PolynomialNARX(TRAIN, 0), "ny of PolynomialNARX"),
        (lambda: jsi.PolynomialNARX(TRAIN, 3, skip=1), "at least 3"),
        (lambda: jsi.PolynomialNARX(TRAIN, terms=["y[t-9]"]), r"not \['y\[t-9\]'\]"),
        (lambda: jsi.PolynomialNARX(TRAIN, 30, 30, 5), "Lower the degree"),
        (lambda: jsi.GPNARX(TRAIN)(TRAIN[::2]), "Resample"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_prediction_keeps_the_records_times():
    model = jsi.PolynomialNARX(TRAIN, terms=list(TRUE))
    run = jsi.predict(model, jsi.fit(model, TRAIN, method=EXACT), TEST, given=2)
    np.testing.assert_array_equal(run.constant_data["t"], TEST.t)
