import re
import shutil
from contextlib import contextmanager

import arviz as az
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from shown import HOSTILE, by_abc, harvester, invented

import jaxsysid as jsi

# How many pixels of each visible figure are coloured, as marks are and axes are not.
COLOURED = """() => [...document.querySelectorAll("figure")].filter(f => f.clientWidth)
  .map(f => {
    const c = f.querySelector("canvas");
    const copy = new OffscreenCanvas(c.width, c.height).getContext("2d");
    copy.drawImage(c, 0, 0);
    const d = copy.getImageData(0, 0, c.width, c.height).data;
    return d.filter((x, i) => i % 4 == 0 && Math.abs(x - d[i + 2]) > 30).length;
  })"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@contextmanager
def opened(browser, path):
    """The page, which must log nothing and request nothing but itself."""
    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert events == [path.as_uri()]


def verdict_of(page):
    return re.search('<section id="verdict">(.*?)</section>', page.html, re.S)[1]


def stretch(figure):
    return [float(x) for x in figure.get_attribute("data-shown").split(",")]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    choice, unseen = harvester()
    path = tmp_path_factory.mktemp("page") / "report.html"
    return jsi.dashboard(choice, path, unseen=unseen), path


def test_every_section_is_drawn_and_the_model_can_be_switched(browser, report):
    with opened(browser, report[1]) as page:
        assert page.evaluate("scrollY") == 0
        first, *others = page.locator("h2:visible").all_inner_texts()
        assert first.startswith("The data choose “friction”")
        assert [text.removesuffix("friction") for text in others] == [
            *("Comparison", "Parameters", "Pairs", "Prediction", "Restoring force"),
            *("Residuals", "Convergence", "History"),
        ]
        cells = page.locator("[data-part=parameters] td:first-child:visible")
        assert cells.all_inner_texts() == ["cm", "Fc", "beta", "sigma"]
        before = page.evaluate(COLOURED)
        page.select_option("#model", index=1)
        assert cells.all_inner_texts() == ["cm", "sigma"]
        after = page.evaluate(COLOURED)
        assert len(before) == len(after) == 11
        assert min(before + after) > 20
        assert before != after
        page.get_by_role("button", name="friction").click()
        assert page.input_value("#model") == "0"
        assert cells.count() == 4


def test_a_series_zooms_and_stays_zoomed_across_models(browser, report):
    with opened(browser, report[1]) as page:
        page.get_by_role("button", name="Prediction").click()
        figure = page.locator("figure.zoom:visible").first
        assert stretch(figure) == pytest.approx([0, 199 * 0.025])
        box = figure.locator("canvas").first.bounding_box()
        page.mouse.move(box["x"] + 400, box["y"] + 80)
        page.mouse.down()
        page.mouse.move(box["x"] + 600, box["y"] + 80)
        page.mouse.up()
        start, end = stretch(figure)
        assert 1 < start < end < 3
        page.select_option("#model", index=1)
        assert stretch(figure) == [start, end]
        assert figure.locator("canvas").first.bounding_box() == pytest.approx(box, abs=1)
        figure.get_by_role("button", name="All").click()
        assert stretch(figure)[0] == 0


def test_names_stay_text_inside_a_notebook(browser, tmp_path):
    fits = {HOSTILE: invented(name=HOSTILE), "$title": invented(1)}
    shown = jsi.dashboard(fits, title=HOSTILE)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{shown}", "utf-8")
    with opened(browser, tmp_path / "notebook.html") as page:
        assert page.locator("h1, style").count() == 0
        frame = page.frames[1]
        assert frame.inner_text("h1") == HOSTILE
        assert frame.locator("[data-choose]").all_inner_texts() == list(fits)
        assert frame.locator("img").count() == 0
        assert min(frame.evaluate(COLOURED)) > 20


def test_a_long_record_with_many_models_and_parameters_stays_small(browser, tmp_path):
    fits = {f"model {i}": invented(i, 100_000, 32 if i < 2 else 2) for i in range(16)}
    jsi.dashboard(fits, path := tmp_path / "large.html")
    assert path.stat().st_size < 10e6
    with opened(browser, path) as page:
        tools = page.locator(".tools:visible")
        assert "extremes" not in tools.inner_text()
        page.select_option("#model", index=15)
        assert "extremes of every" in tools.inner_text()
        assert min(page.evaluate(COLOURED)) > 20


def test_an_abc_selection_is_shown_without_a_likelihood(browser, tmp_path):
    jsi.dashboard(by_abc(), path := tmp_path / "abc.html")
    with opened(browser, path) as page:
        assert "“narrow” has probability 0." in page.inner_text("#verdict")
        assert "Log evidence" not in page.inner_text("#comparison")
        assert page.get_by_role("img", name="tolerance").count() == 1


def test_a_fit_from_netcdf_shows_its_one_step_band(tmp_path):
    choice, unseen = harvester()
    choice.fits["friction"].to_netcdf(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as fit:
        page = jsi.dashboard(fit)
        assert "each sample given the earlier ones" in page.html
        assert '"title":"mass acceleration"' in page.html
        model = choice.models["friction"]
        page = jsi.dashboard(fit, model=model, record=choice.args[0], unseen=unseen)
    assert "Training data: free run" in page.html
    assert "On unseen data" in verdict_of(page)


def test_an_unconverged_fit_is_said_first_and_nothing_is_ranked():
    failed = invented(1, converged=0, failure="it ran out", log_evidence=np.nan)
    text = verdict_of(jsi.dashboard({"a": invented(), "b": failed}))
    assert text.index("“b” has not converged: it ran out.") < text.index("No verdict")
    assert "probability" not in text


def test_misfit_is_said_first_and_only_where_there_is_some(report):
    assert "alarms" not in verdict_of(report[0])
    text = verdict_of(jsi.dashboard(harvester()[0].fits["viscous"]))
    assert text.index("residuals") < text.index("<h2>")


def test_a_band_that_misses_the_unseen_data_is_said_first():
    choice, unseen = harvester()
    page = jsi.dashboard(choice, unseen=unseen.replace(y=2 * unseen.y), simulate=1)
    assert verdict_of(page).index("holds only") < verdict_of(page).index("<h2>")
    assert "was not simulated" in page.html


def test_bad_arguments_are_named(tmp_path):
    choice, unseen = harvester()
    fit, model = choice.fits["friction"], choice.models["friction"]
    with pytest.raises(TypeError, match="dict of fits, not list"):
        jsi.dashboard([fit])
    with pytest.raises(ValueError, match="model="):
        jsi.dashboard(fit, unseen=unseen)
    with pytest.raises(ValueError, match="a program for each"):
        jsi.dashboard(choice.fits, model=model)
    with pytest.raises(ValueError, match="not what was fitted"):
        jsi.dashboard(fit, model=model, record=unseen)
    with pytest.raises(FileNotFoundError, match="no folder"):
        jsi.dashboard(fit, tmp_path / "absent" / "page.html")
