"""The HTML report, its verdict and its figures."""

import re
import shutil
from base64 import b64decode
from dataclasses import replace
from functools import cache
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from plants import drive, quick, respond

import polytangle as pt
from polytangle.diagnosis.diagnose import diagnose
from polytangle.models.dynamics import Ensemble
from polytangle.models.fitted import HeldOut
from polytangle.networks import draw
from polytangle.networks.sites import Sites
from polytangle.networks.sparse import Sparse
from polytangle.reporting import diagrams, records, structure
from polytangle.reporting.evaluation import evaluate
from polytangle.reporting.page import report
from polytangle.reporting.verdict import judge

HOSTILE = '<img src=x id="hit"> $^$'
NAMES = [HOSTILE, "温度 " + "long_" * 20]


def plant(rows, seed):
    u = drive(rows, seed)
    y = respond(u, lambda y, u, t: 0.5 * y[t - 1] + u[t] + 0.4 * y[t - 1] * u[t])
    return y + 0.01 * np.random.default_rng(seed + 9).normal(size=rows), u


@cache
def fitted():
    return quick(network="terms", lags=1, input_lags=0, order=2).fit(*plant(300, 0))


@cache
def own_page():
    return report(fitted())


@cache
def oddly_named():
    y, u = plant(200, 0)
    frame = pd.DataFrame({"flat": 3.0, NAMES[0]: y, NAMES[1]: y**2})
    return report(quick(network="terms", lags=1, input_lags=0, order=2).fit(frame, u))


def images(page):
    found = re.findall(r'base64,([^"]+)"', page.html)
    return [ElementTree.fromstring(b64decode(image)) for image in found]


def test_a_plant_gets_every_section_and_the_figures_of_its_summary(tmp_path):
    page, summary = own_page(), fitted().summary_
    assert page.verdict.startswith("The model beats every baseline.")
    cards = "run errors horizon tests correlations residuals static step bode form equations"
    assert re.findall(r'<section id="(\w+)', page.html) == [*cards.split(), "entropy", "spectra"]
    assert {"phase", "network"} < page.figures.keys()
    for errors in summary.one_step, summary.free_run:
        assert "".join(f"<td>{error:.3g}</td>" for error in errors[:, 0]) in page.html
    [bar] = page.figures["entropy"].axes[0].patches
    assert bar.get_height() == pytest.approx(pt.entanglement(fitted()).entropies[0])
    assert fitted().equations(digits=4).splitlines()[0] in page.html
    page.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == page.html
    assert len(page.html) < 300_000


def test_the_responses_are_those_of_the_plant():
    figures = own_page().figures
    u, y = figures["static"].axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(y[2:8], (u / (0.5 - 0.4 * u))[2:8], atol=0.02)
    up, down = (line.get_ydata() for line in figures["step"].axes[0].lines)
    np.testing.assert_allclose([up[-1], down[-1]], [0.4 / 0.34, -0.4 / 0.66], rtol=0.05)
    omega, gain = figures["bode"].axes[0].lines[0].get_xydata().T
    point = fitted().linearize()
    pole, drive = 0.5 + 0.4 * point.u, 1 + 0.4 * point.y
    np.testing.assert_allclose(gain, abs(drive / (np.exp(1j * omega) - pole)), rtol=0.01)
    assert all(axes.collections for name in ("static", "step") for axes in figures[name].axes)


@pytest.mark.parametrize(
    ("model", "linear", "headline"),
    [
        (0.1, 0.5, "beats every baseline."),
        ([0.1] * 5 + [3] * 15, 0.5, "beats every baseline, but only in runs of up to 5 steps."),
        ([0.6] + [0.1] * 19, 0.5, "beats every baseline in free runs, but not one step ahead."),
        (0.1, 0.105, "does no better than a linear model."),
        (0.2, 0.1, "does worse than a linear model."),
        (1.0, 0.5, "does no better than the mean."),
        (np.nan, 0.5, "does worse than the mean."),
    ],
)
def test_the_verdict_follows_the_errors(model, linear, headline):
    saved, stand_in = fitted().saved_, pt.Forecaster()
    scaling = saved.fitted.model.y_scaling
    errors = np.array([np.broadcast_to(error, 20) for error in (model, linear, 2)])
    held = HeldOut(scaling.undo(np.ones((1, 20, 1))), scaling.undo(1 + errors[:, None, :, None]))
    errors = np.nan_to_num(errors[..., None], nan=1e9) * scaling.deviation
    rms = np.sqrt((errors**2).mean(axis=1))
    summary = replace(fitted().summary_, one_step=errors[:, 0], free_run=rms)
    stand_in.saved_ = replace(saved, fitted=replace(saved.fitted, held_out=held, summary=summary))
    assert judge(evaluate(stand_in, None, None)).headline == f"The model {headline}"


def test_noise_and_constants_are_not_praised():
    noise = quick(order=1, lags=2).fit(np.random.default_rng(0).normal(size=400))
    assert judge(evaluate(noise, None, None)).headline == "The model does no better than the mean."
    assert report(quick().fit(np.ones(20))).verdict.startswith("There is nothing to predict.")


def test_a_loaded_model_is_judged_on_new_rows(tmp_path):
    fitted().save(tmp_path / "plant.ptm")
    model, (y, u) = pt.load(tmp_path / "plant.ptm"), plant(60, 1)
    dates = pd.date_range("2024-01-01", periods=60, freq="h")
    rows = evaluate(model, pd.Series(y, dates).mask(dates == dates[40], -999), pd.Series(u, dates))
    above, below = records.free_run(rows.replay, rows.varying).figure.axes
    (measured, run, discounted), [inputs] = above.lines, below.lines
    np.testing.assert_array_equal(measured.get_ydata(), np.where(dates == dates[40], np.nan, y))
    np.testing.assert_allclose(run.get_ydata()[1:], model.simulate(u, y[:1])[1:])
    assert list(discounted.get_xdata()) == [dates[40]] and above.get_ylim()[0] > -9
    assert (inputs.get_xdata() == dates).all() and (inputs.get_ydata() == u).all()
    band, bounds = above.collections[0].get_paths()[0], model.interval(59, 0.9, y[:1], u[1:], u[:1])
    np.testing.assert_allclose(np.unique(band.vertices[:, 1]), np.unique(bounds))
    assert str(judge(rows)).startswith("The model beats the simple baselines. On new rows")
    assert judge(evaluate(model, -y, u)).tone == "poor"
    for arguments, message in [
        ((model,), "loaded from a file"),
        ((model, None, u), "without y"),
        ((model, y[:1], u[:1]), "Give more rows"),
        ((pt.Forecaster(),), "Call fit"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            report(*arguments)


def test_a_model_that_fails_validation_is_not_called_good():
    model = quick(lags=1, input_lags=0, order=1).fit(*plant(300, 0))
    verdict = judge(evaluate(model, *plant(300, 1)))
    assert verdict.tone == "mixed" and verdict.headline.endswith("but it fails validation.")
    assert "lacks a nonlinearity" in verdict.reasons


def test_many_outputs_are_drawn_as_space_against_time():
    wave = np.sin(0.3 * np.arange(120)[:, None] - 0.4 * np.arange(20))
    evaluation = evaluate(quick(order=1, lags=1).fit(wave[:80]), wave[80:], None)
    figure = records.free_run(evaluation.replay, evaluation.varying).figure
    measured, run, error = (axes.collections[0].get_array() for axes in figure.axes[:3])
    np.testing.assert_array_equal(measured, wave[80:].T)
    np.testing.assert_allclose(run[:, 1:], wave[81:].T, atol=1e-3)
    assert abs(error).max() < 1e-3


def test_a_diagnosis_shows_its_findings_and_its_advice():
    y, u = plant(400, 0)
    page = report(found := diagnose(y, u, lags=2, input_lags=1, order=2, n_jobs=1))
    assert page.verdict == f"The dynamics are nonlinear. {found.verdict}"
    assert found.code in unescape(page.html) and "--output y --input u" in page.html
    bars = [bar.get_height() for bar in page.figures["ranks"].axes[0].patches]
    assert bars == [*found.ceiling, *found.ranks]
    shares = page.figures["interactions"].axes[0].images[0].get_array()
    np.testing.assert_allclose(shares, found.interactions, atol=1e-4)


def test_the_drawing_and_the_entropies_follow_the_fitted_order_of_sites():
    x = drive(400, inputs=6)
    frame = pd.DataFrame(x, columns=list("abcdef"))[list("adfbec")]
    model = pt.PolynomialRegressor("mps", "dual", order=2, bond_dim=3, effort="quick", n_jobs=1)
    fit = model.fit(frame, (x[:, 1:] * x[:, :-1]).sum(axis=1)).fitted_
    sections = structure.network(model, fit), structure.entangled(model, fit, 0)[0]
    drawn, cut = (section.figure.axes[0].get_xticklabels() for section in sections)
    drawn, cut = ("".join(text.get_text() for text in texts) for texts in (drawn, cut))
    assert drawn == cut and cut in ("abcdef", "fedcba")


def altered(dynamics, **facts):
    saved, stand_in = fitted().saved_, pt.Forecaster()
    model, summary = replace(saved.fitted.model, dynamics=dynamics), saved.fitted.summary
    changed = replace(saved.fitted, model=model, summary=replace(summary, **facts))
    stand_in.saved_ = replace(saved, fitted=changed)
    return stand_in, changed


def test_a_compressed_median_says_so():
    lags, choice = fitted().saved_.fitted.model.dynamics, fitted().summary_.choice
    choice = replace(choice, dynamics="the median of state and lags")
    model, _ = altered(Ensemble((lags, lags)), choice=choice, compressed=(1234, 1.07))
    assert "compressed, for 7% more error" in judge(evaluate(model, None, None)).reasons
    form = structure.form(model.saved_.fitted, independent=False)
    assert "from 1,234 weights" in form.facts["compressed"] and "their median" in form.caption
    assert "compressed" not in judge(evaluate(model, *plant(40, 1))).reasons


def test_a_patched_field_is_drawn_by_its_patch():
    patch = draw.mps(Sites("dual", 3, 2), 2, 1, np.random.default_rng(0))
    field = Sparse(np.eye(3, dtype=int), (3,), np.ones((2, 3)), (np.ones(3),), (0,), (patch,))
    section = structure.network(*altered(field))
    assert "no few terms" in section.caption and "first of" not in section.caption
    assert len(section.figure.axes[0].collections[1].get_offsets()) == 3


def test_a_regressor_is_judged_row_by_row():
    x = drive(200, inputs=2)
    model = pt.PolynomialRegressor(network="terms", order=2, effort="quick", n_jobs=1)
    model.fit(x, x.prod(axis=1))
    assert judge(evaluate(model, None, None)).tone == "good"
    points = report(model, x[:9, 0], x[:9]).figures["predictions"].axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(points.T, [x[:9, 0], model.predict(x[:9])])
    with pytest.raises(pt.InputError, match="a row for each row of X"):
        report(model, x[:8, 0], x[:9])


@pytest.mark.parametrize("n_sites", [2, 5, 8])
@pytest.mark.parametrize("name", ["mps", "tree", "ring", "mera"])
def test_a_drawing_has_a_dot_for_each_tensor_and_a_leg_for_each_site(name, n_sites):
    network = getattr(draw, name)(Sites("dual", n_sites, 2), 3, 1, np.random.default_rng(0))
    diagram = diagrams.of_network(network)
    assert len(diagram.nodes) == len(network.weights)
    legs = [x % n_sites for (x, height), _, _ in diagram.bonds if height == 0]
    assert sorted(legs) == list(range(n_sites))


def test_names_stay_text_in_the_page_and_its_figures():
    page = oddly_named()
    assert HOSTILE not in page.html
    labels = [text for image in images(page) for text in image.itertext()]
    assert any(text.startswith("<img src") and text.endswith("$^$") for text in labels)
    assert any(text.startswith("温度") for text in labels)
    assert len(page.figures["run"].axes) == 3  # the input has a panel, and the constant has none


def test_matplotlib_is_left_as_it_was():
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        figure = oddly_named().figures["horizon"]
        assert "steps ahead" in figure._repr_svg_()
        assert matplotlib.rcParams["font.size"] == 30
    assert figure.canvas.manager is None  # pyplot does not hold it


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    oddly_named().save(path := tmp_path / "page.html")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        assert HOSTILE in tab.inner_text("header") and not tab.locator("#hit, script").count()
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(oddly_named().figures) - 2  # two say too little to be shown
        assert all(300 < width < 400 for width in widths)  # each decodes, in its phone layout
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]

        tab.goto("about:blank")
        tab.set_content("<h1>Notebook</h1>" + oddly_named()._repr_html_())
        assert tab.evaluate("document.styleSheets.length") == 0
        assert "The model" in tab.frame_locator("iframe").locator("h1").inner_text()
