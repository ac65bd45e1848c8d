import io

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats
from shown import HOSTILE, by_abc, harvester, invented

import jaxsysid as jsi
from jaxsysid._driver.layout import draws_group
from jaxsysid._presentation.charts.marks import Mark, decimate

OF_ONE_FIT = "posteriors", "within_priors", "pairs", "prediction", "convergence"


def bar_ends(ax):
    return [bar.get_x() + bar.get_width() for bar in ax.patches]


def band_of(ax):
    """The least and greatest height of the first band at each of its x."""
    x, y = ax.collections[-1].get_paths()[0].vertices.T
    at = np.unique(x)
    return at, *np.array([[y[x == a].min(), y[x == a].max()] for a in at]).T


def test_probabilities_and_ockham_split_are_those_of_the_evidence():
    fits = {"second": invented(2), "first": invented(1)}
    (ax,) = jsi.plots.probabilities(fits).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["first", "second"]
    np.testing.assert_allclose(bar_ends(ax), [1 / (1 + np.exp(-1)), 1 / (1 + np.e)])
    np.testing.assert_allclose(bar_ends(jsi.plots.ockham(fits).axes[1]), [10, 11])


def test_posterior_and_prior_are_densities_on_one_scale():
    (ax,) = jsi.plots.posteriors(invented(), "w[1]").axes
    (x, posterior), (_, prior) = (line.get_data() for line in ax.lines)
    np.testing.assert_allclose(posterior, stats.norm(2, 0.1).pdf(x), atol=0.7)
    np.testing.assert_allclose(prior, 0.25, atol=0.06)


def test_an_interval_is_placed_within_its_prior():
    (ax,) = jsi.plots.within_priors(invented(), "w[0]").axes
    bar = ax.patches[-1]
    assert bar.get_x() == pytest.approx(25 * (2 - 0.196), abs=5)
    assert bar.get_width() == pytest.approx(25 * 0.392, abs=3)


def test_pairs_of_many_parameters_show_those_that_correlate():
    fit = invented(parameters=30)
    w = fit["posterior"]["w"].to_numpy()
    w[..., 27] = w[..., 13] + 0.1 * w[..., 27]
    axes = jsi.plots.pairs(fit).axes
    assert len(axes) == 25
    assert {"w[13]", "w[27]"} <= {f() for a in axes for f in (a.get_xlabel, a.get_ylabel)}


def test_the_band_is_three_standard_deviations():
    draws = np.random.default_rng(0).normal(np.arange(10), 0.5, (4, 2000, 10))
    draws[0, :40], draws[1, :40, 5:] = np.inf, 1e200
    tree = xr.DataTree.from_dict({"posterior_predictive": draws_group({"y": draws})})
    (ax,) = jsi.plots.prediction(tree).axes
    assert "1% of draws that blow up" in ax.get_title("left")
    x, low, high = band_of(ax)
    np.testing.assert_allclose([low, high], [x - 1.5, x + 1.5], atol=0.06)


def test_the_restoring_force_splits_into_its_spring_and_damper():
    rng = np.random.default_rng(0)
    z, v = np.broadcast_to(rng.uniform(-1, 1, (2, 1, 1, 2000)), (2, 1, 100, 2000))
    k3 = 2 + 0.1 * stats.norm.ppf((np.arange(100) + 0.5) / 100)[:, None]
    force = z + k3 * z**3 + 0.5 * np.tanh(5 * v)
    _, spring, damper, *_ = jsi.plots.restoring_force(force_along(z, v, force)).axes
    x, low, high = band_of(spring)
    np.testing.assert_allclose((high + low) / 2, x + 2 * x**3, atol=0.01)
    np.testing.assert_allclose((high - low) / 2, 0.3 * abs(x) ** 3, atol=0.01)
    x, y = damper.lines[0].get_data()
    np.testing.assert_allclose(y, 0.5 * np.tanh(5 * x), atol=0.01)


def test_history_shows_the_columns_that_the_method_wrote():
    def titles(result):
        return " ".join(ax.get_title("left") for ax in jsi.plots.history(result).axes)

    assert "samples included" in titles(harvester()[0])
    assert "threshold" in titles(invented())
    assert "tolerance" in titles(by_abc())
    (legend,) = jsi.plots.history(by_abc()).legends
    assert [text.get_text() for text in legend.get_texts()] == ["narrow", "wide"]


def test_decimation_keeps_peaks_and_gaps():
    y = np.zeros(100_001)
    y[[777, 100_000]], y[40_000:50_000] = [5, -3], np.nan
    short = decimate(Mark("line", np.arange(len(y)), y), 1000)
    assert len(short.x) <= 1000
    assert (np.nanmax(short.y), np.nanmin(short.y)) == (5, -3)
    assert abs(short.x[np.nanargmax(short.y)] - 777) < 201
    assert np.isnan(short.y[(short.x > 40_300) & (short.x < 49_700)]).all()


@pytest.mark.parametrize("name", [*OF_ONE_FIT, "residuals", "probabilities", "ockham"])
def test_names_are_not_read_as_formulas_and_no_state_is_left(name):
    import matplotlib.pyplot as plt

    fit = invented(name=HOSTILE[-26:], parameters=2)
    settings, figures = matplotlib.rcParams.copy(), plt.get_fignums()
    several = name in ("probabilities", "ockham")
    result = {HOSTILE[-26:]: fit, "b": invented(1)} if several else fit
    figure = getattr(jsi.plots, name)(result)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=40)
    assert picture.getvalue().startswith(b"\x89PNG")
    assert (matplotlib.rcParams, plt.get_fignums()) == (settings, figures)


def test_it_draws_on_the_axes_it_is_given():
    figure = Figure()
    axes = figure.subplots(1, 2)
    assert jsi.plots.posteriors(invented(), ["w[2]", "w[0]"], ax=axes) is figure
    assert [ax.get_title("left") for ax in axes] == ["w[2]", "w[0]"]
    with pytest.raises(ValueError, match="3 panels, but ax holds 2"):
        jsi.plots.posteriors(invented(), ax=axes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jsi.plots.pairs(invented(), "k"), r"no parameter 'k'; it has \['w'\]"),
        (lambda: jsi.plots.pairs(invented(parameters=1)), "at least two"),
        (lambda: jsi.plots.restoring_force(invented()), "model.restoring_force"),
        (lambda: jsi.plots.probabilities({"a": invented(converged=0)}), "not converged"),
        (lambda: jsi.plots.ockham(by_abc()), "with an evidence"),
    ],
)
def test_a_figure_that_does_not_apply_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def force_along(z, v, force):
    sites = {"displacement": z, "velocity": v, "restoring_force": force}
    draws = {name: np.array(x, ndmin=3) for name, x in sites.items()}
    return xr.DataTree.from_dict({"posterior_predictive": draws_group(draws)})


@pytest.mark.parametrize(("tones", "ca"), [(20, 0.2), (1, 0)])
def test_the_damper_is_the_force_at_no_displacement(tones, ca):
    rng = np.random.default_rng(0)
    w = rng.uniform(0.8, 1.2, tones)
    phase = np.linspace(0, 300, 3000)[:, None] * w + rng.uniform(0, 7, tones)
    z, v = np.sqrt(2 / tones) * np.array([np.sin(phase), w * np.cos(phase)]).sum(2)
    tree = force_along(z, v, z + 0.1 * v + 0.02 * v**3 + ca * z**2 * v)
    x, y = jsi.plots.restoring_force(tree).axes[2].lines[0].get_data()
    np.testing.assert_allclose(y, 0.1 * x + 0.02 * x**3, atol=0.02 * np.ptp(y))


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize(
    ("name", "grid", "size"),
    [("posteriors", (1, 3), (6, 2)), ("prediction", (2,), (6, 3))],
)
def test_a_legend_on_given_axes_clears_the_data(name, grid, size, layout):
    figure = Figure(size, layout=layout)
    ax, *_ = axes = figure.subplots(*grid)
    getattr(jsi.plots, name)(invented(), ax=axes)
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert box.y0 > ax.dataLim.transformed(ax.transData).y1
    assert box.x0 >= ax.bbox.x0


def test_the_damper_does_not_follow_a_scatter():
    z, v, hidden = np.random.default_rng(0).uniform(-1, 1, (3, 2000))
    tree = force_along(z, v, 10 * z + v + 0.5 * hidden)
    x, y = jsi.plots.restoring_force(tree).axes[2].lines[0].get_data()
    np.testing.assert_allclose(np.diff(y) / np.diff(x), 1, atol=0.3)


def test_a_spring_keeps_its_kink_without_a_damper():
    z, v = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    tree = force_along(z, v, np.maximum(z - 0.5, 0))
    x, y = jsi.plots.restoring_force(tree).axes[1].lines[0].get_data()
    np.testing.assert_allclose(y, np.maximum(x - 0.5, 0), atol=0.01)
