"""`fit` on programs of every kind, its result, and its refusals."""

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from densities import in_a_box, linear_gaussian
from numpyro.contrib.control_flow import scan
from oscillators import errors
from scipy import stats

import jaxsysid as jsi

RNG = np.random.default_rng(0)
Y = RNG.normal(1.0, 0.5, 30)


def mean_model(y, sigma=0.5):
    numpyro.sample(
        "y", dist.Normal(numpyro.sample("mu", dist.Normal(0, 3)), sigma), obs=y
    )


def exact_evidence(y, sigma=0.5):
    count, mean = len(y), y.mean()
    about_the_mean = stats.norm(mean, sigma).logpdf(y).sum()
    width = sigma / np.sqrt(count)
    return (
        about_the_mean
        + np.log(width * np.sqrt(2 * np.pi))
        + stats.norm(0, np.hypot(3, width)).logpdf(mean)
    )


def assert_evidence(fit, expected):
    error = abs(fit.attrs["log_evidence"] - expected)
    assert error < min(0.1, 4 * fit.attrs["log_evidence_se"] + 0.01)


@pytest.fixture(scope="module")
def fit():
    return jsi.fit(linear_gaussian(2).model)


def test_arviz_takes_the_result_as_it_is(fit):
    assert isinstance(fit, xr.DataTree)
    assert list(az.summary(fit).index) == ["w[0]", "w[1]"]
    assert az.loo(fit).elpd == pytest.approx(jsi.waic(fit).elpd, abs=0.2)
    az.plot_pair(fit, backend="none")


def test_results_with_different_histories_survive_netcdf(fit, tmp_path):
    other = jsi.fit(mean_model, Y, method=jsi.TMCMC(ess=0.95))
    assert other.stages.sizes["stage"] != fit.stages.sizes["stage"]
    for index, tree in enumerate([fit, other]):
        tree.to_netcdf(tmp_path / f"{index}.nc")
        with az.from_netcdf(tmp_path / f"{index}.nc") as loaded:
            xr.testing.assert_identical(loaded, tree)


def test_the_seed_alone_decides_the_result():
    first, again, other = (jsi.fit(mean_model, Y, seed=seed) for seed in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert not first.posterior.equals(other.posterior)


def test_progress_shows_when_asked(capsys):
    jsi.fit(mean_model, Y)
    assert not capsys.readouterr().err
    jsi.fit(mean_model, Y, progress=True)
    assert "mean_model: 100%" in capsys.readouterr().err


def test_new_data_of_one_shape_compile_nothing(caplog):
    def experiment(seed):
        rng = np.random.default_rng(seed)
        record = jsi.Record(
            u=rng.normal(size=50), y=rng.normal(size=50), dt=0.1 + seed / 99
        )

        def model():
            rate = numpyro.sample("rate", dist.LogUniform(0.1, 10))
            x = jsi.simulate(lambda t, x, u: u - rate * x, record, record.y[0])
            numpyro.sample("y", dist.Normal(x, record.y.std()), obs=record.y)

        return model

    jsi.fit(experiment(0))
    arrays = len(jax.live_arrays())
    with jax.log_compiles():
        for seed in range(1, 6):
            jsi.fit(experiment(seed), seed=seed)
    assert "Compiling" not in caplog.text
    assert len(jax.live_arrays()) < arrays + 100


def test_an_edited_constant_is_noticed():
    settings = {"rate": 1.0}
    record = jsi.Record(t=[0, 1], y=[np.nan, 1.0])

    def model():
        x0 = numpyro.sample("x0", dist.Normal(0, 100))
        x = jsi.simulate(lambda t, x, u: -settings["rate"] * x, record, x0)
        numpyro.sample("y", dist.Normal(x, 0.01), obs=record.y)

    for settings["rate"] in (1.0, 2.0):
        found = jsi.fit(model).posterior["x0"].mean().item()
        assert found == pytest.approx(np.exp(settings["rate"]), rel=2e-3)


@pytest.mark.parametrize("anneal", ["data", "likelihood"])
def test_tiny_noise_and_a_huge_evidence_keep_each_stages_ess(anneal):
    y = np.random.default_rng(1).normal(1, 1e-5, 100)
    fit = jsi.fit(mean_model, y, 1e-5, method=jsi.TMCMC(anneal=anneal))
    assert fit.attrs["log_evidence"] > 709
    assert_evidence(fit, exact_evidence(y, 1e-5))
    assert fit.posterior["mu"].std().item() == pytest.approx(1e-6, rel=0.06)
    assert fit.stages["ess"].min() >= jsi.TMCMC().ess


def test_thirty_dimensions():
    known = linear_gaussian(30)
    fit = jsi.fit(known.model)
    assert_evidence(fit, known.log_evidence)
    found = errors(fit, known.answer())
    assert found["mean"] < 0.15
    assert found["sd"] < 0.1


def test_missing_samples_are_left_out():
    y = np.where(np.arange(30) % 3, Y, np.nan)
    fit = jsi.fit(mean_model, y)
    assert_evidence(fit, exact_evidence(y[~np.isnan(y)]))
    assert fit.attrs["observations"] == fit.log_likelihood["y"].shape[-1] == 20


def test_masked_samples_are_left_out():
    def masked():
        mean = numpyro.sample("mu", dist.Normal(0, 3))
        noise = dist.Normal(mean, 0.5).expand([30]).mask(np.arange(30) < 12)
        numpyro.sample("y", noise.to_event(), obs=Y)

    fit = jsi.fit(masked)
    assert_evidence(fit, exact_evidence(Y[:12]))
    assert fit.attrs["observations"] == 12


def test_terms_that_read_a_missing_sample_are_left_out():
    y = np.where(np.arange(30) == 10, np.nan, Y)

    def model(y):
        mean = numpyro.sample("mu", dist.Normal(0, 3))
        numpyro.sample("y", dist.Normal(mean + jnp.asarray(y)[:-1], 0.5), obs=y[1:])

    steps = np.diff(y)
    assert_evidence(jsi.fit(model, y), exact_evidence(steps[~np.isnan(steps)]))


def test_a_support_that_depends_on_another_site():
    def model():
        top = numpyro.sample("top", dist.Uniform(0, 1))
        x = numpyro.sample("x", dist.Uniform(0, top))
        numpyro.factor("likelihood", jnp.log(x))

    fit = jsi.fit(model)
    assert_evidence(fit, np.log(1 / 4))
    assert fit.posterior["x"].mean().item() == pytest.approx(4 / 9, abs=0.02)


def test_a_numpyro_scan_and_a_scope(tmp_path):
    def model():
        with numpyro.handlers.scope(prefix="rig"):
            mean = numpyro.sample("mu", dist.Normal(0, 3))

        def observe(carry, y):
            return carry, numpyro.sample("y", dist.Normal(mean, 0.5), obs=y)

        scan(observe, 0.0, jnp.asarray(Y))

    fit = jsi.fit(model)
    assert_evidence(fit, exact_evidence(Y))
    fit.to_netcdf(tmp_path / "scoped.nc")


@pytest.mark.parametrize("edge", [0.0, 2.94])
@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_a_nan_likelihood_counts_as_zero(edge):
    fit = jsi.fit(in_a_box(lambda x: 0 * jnp.log(x[0] - edge)))
    share = (3 - edge) / 6
    assert_evidence(fit, np.log(share))
    assert fit.attrs["failed_share"] == pytest.approx(1 - share, abs=0.06)


def test_a_long_record_gives_a_small_result():
    y = np.random.default_rng(2).normal(1, 0.5, 30_000)

    def model():
        mean = numpyro.sample("mu", dist.Normal(0, 3))
        curve = numpyro.deterministic("curve", jnp.full(len(y), mean))
        numpyro.sample("y", dist.Normal(curve, 0.5), obs=y)

    fit = jsi.fit(model)
    assert_evidence(fit, exact_evidence(y))
    assert fit.nbytes < 70e6
    assert fit.attrs["omitted_sites"] == '["curve"]'
    total = stats.norm(fit.posterior["mu"][0, 0], 0.5).logpdf(y).sum()
    assert fit.log_likelihood["y"][0, 0].sum().item() == pytest.approx(total)


def observe(mean, y=Y):
    numpyro.sample("y", dist.Normal(mean, 1.0), obs=y)


def normal():
    return numpyro.sample("x", dist.Normal())


def exploding():
    rate = numpyro.sample("rate", dist.Uniform(1, 2))
    observe(jsi.simulate(lambda t, x, u: rate * x**2, jsi.Record(y=Y, dt=0.1), 1.0))


IMPROPER = dist.ImproperUniform(dist.constraints.real, (), ())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: observe(normal(), None), "no observed site"),
        (lambda: observe(0.0), "no latent site"),
        (lambda: observe(numpyro.sample("n", dist.Poisson(2))), "'n' is discrete"),
        (lambda: observe(numpyro.sample("x", IMPROPER)), "'x' is improper"),
        (
            lambda: observe(normal() * np.ones(30), Y[:, None]),
            r"\(30, 1\) against.*\(30,\)",
        ),
        (lambda: observe(normal() * np.ones((30, 1))), r"\(30,\) against.*\(30, 1\)"),
        (lambda: observe(normal() * np.ones(29)), r"\(30,\) against.*\(29,\)"),
        (lambda: observe(jnp.log(-jnp.abs(normal()))), "zero or NaN for every"),
        (lambda: observe(normal(), Y * np.nan), "Every observation is NaN"),
        (lambda: numpyro.sample("y", dist.Delta(normal()), obs=1.0), "ABC"),
        (exploding, "zero or NaN for every.*blows up"),
    ],
)
def test_a_bad_model_is_explained(model, message):
    with pytest.raises(ValueError, match=message):
        jsi.fit(model)


def test_numpy_on_a_parameter_is_explained():
    with pytest.raises(TypeError, match=r"Use jax\.numpy"):
        jsi.fit(lambda: observe(np.sin(normal())))


def test_bad_settings_are_explained():
    with pytest.raises(TypeError, match="method must be"):
        jsi.fit(mean_model, Y, method="nuts")
    with pytest.raises(ValueError, match="seed"):
        jsi.fit(mean_model, Y, seed=-1)
    with pytest.raises(ValueError, match="particles"):
        jsi.TMCMC(particles=3)
    with pytest.raises(ValueError, match="at most 300"):
        jsi.fit(lambda: observe(numpyro.sample("x", dist.Normal().expand([999])).sum()))


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="5,000,001 samples"):
        jsi.fit(mean_model, np.zeros(5_000_001))
    with pytest.raises(ValueError, match="4,000,000,000 particles"):
        jsi.fit(mean_model, Y, method=jsi.TMCMC(particles=10**9))


def test_arguments_may_hold_text_and_complex_numbers():
    fit = jsi.fit(lambda y, *_: mean_model(y), Y, np.array(["a", "b"]), np.array([1j]))
    assert_evidence(fit, exact_evidence(Y))


def test_a_subsample_is_refused():
    def model():
        mu = numpyro.sample("mu", dist.Normal())
        with numpyro.plate("rows", len(Y), subsample_size=5) as rows:
            numpyro.sample("y", dist.Normal(mu), obs=jnp.asarray(Y)[rows])

    with pytest.raises(ValueError, match="'rows' takes a subsample"):
        jsi.fit(model)


@pytest.mark.parametrize("kind", [jsi.TMCMC, jsi.Metropolis])
def test_a_spent_budget_warns_at_the_call_and_names_the_model(kind):
    with pytest.warns(jsi.ConvergenceWarning, match="'mean_model'.*max_sim") as caught:
        fit = jsi.fit(mean_model, Y, method=kind(max_simulations=50))
    assert caught[0].filename == __file__
    assert not fit.attrs["converged"]


def test_a_program_that_simulates_nothing_keeps_its_record():
    record = jsi.Record(u=np.arange(30.0), y=Y, dt=0.5)
    fit = jsi.fit(lambda record: mean_model(record.y), record)
    np.testing.assert_array_equal(fit.constant_data["u"], record.u)


def test_terms_that_trade_off_against_their_bounds():
    """The sum is fixed, so the posterior is uniform on a thin triangle."""

    def model():
        parts = numpyro.sample("parts", dist.Uniform(0, 1).expand([3]))
        numpyro.sample("y", dist.Normal(parts.sum(), 1e-5), obs=0.3)

    fit = jsi.fit(model)
    assert_evidence(fit, np.log(0.3**2 / 2))
    marginal = stats.beta(1, 2, scale=0.3)
    parts = fit.posterior["parts"].to_numpy()
    np.testing.assert_allclose(parts.mean((0, 1)), marginal.mean(), atol=0.01)
    np.testing.assert_allclose(parts.std((0, 1)), marginal.std(), rtol=0.1)
