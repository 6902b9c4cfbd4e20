import re

import numpy as np
import pytest
from scipy.sparse import csr_array
from support.browser import dom_of, needs_browser
from support.funnel import fitted_to_past
from support.models import make
from support.samples import labelled, tastes

import tallyrec
from tallyrec import Table
from tallyrec.models.sections import FamilyReport, Heading, Section
from tallyrec.query.fitted import fitted
from tallyrec.report.checks import replicated_degrees, thresholded_degrees

NAMES = ["<script>", "<script>document.title='broken'</script>", "$x^{$ {{ 7 * 7 }} &amp;"]


def report_of(kind, path):
    data = labelled(tastes()).with_names({f"i{item:02}": NAMES[item // 20] for item in range(60)})
    tallyrec.write_report(make(kind).fit(data), path)
    return path.read_text("utf-8")


@pytest.mark.parametrize("kind", ["fasthnbf", "nbf", "hpf", "powerlaw", "powerlaw-em", "ensemble"])
def test_a_report_is_whole_and_self_contained(kind, tmp_path):
    page = report_of(kind, tmp_path / "r.html")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page))
    assert ("discounted most" in page) == (kind in ("fasthnbf", "nbf"))
    assert ("Forecast of new items" in page) == (kind == "powerlaw")
    assert ("single mode" in page) == (kind == "powerlaw-em")
    assert ("independent by design" in page) == (kind == "ensemble")
    assert ("first chain" in page) == (kind not in ("fasthnbf", "nbf", "hpf"))


def test_a_familys_own_text_is_escaped(tmp_path, monkeypatch):
    blocks = ["<b>text", Heading("<b>heading"), Table({"<b>column": np.array(["<b>cell"])})]
    own = FamilyReport([Section("<b>title", blocks)], checks_note="<b>note")
    monkeypatch.setattr(tallyrec.HPF, "_report", lambda model: own)
    page = report_of("hpf", tmp_path / "r.html")
    assert re.findall(r"&lt;b&gt;(\w+)", page) == ["note", "title", "text", "heading", "column", "cell"]


def test_a_scorer_without_capabilities_gets_the_other_sections(tmp_path, monkeypatch):
    model = make("hpf").fit(labelled(tastes()))
    monkeypatch.setattr(type(fitted(model).scorer), "provider", lambda scorer, capability: None)
    tallyrec.write_report(model, tmp_path / "r.html")
    titles = re.findall(r"<h2>(.*)</h2>", (tmp_path / "r.html").read_text("utf-8"))
    assert titles == ["The data", "Convergence", "Example recommendations"]


def test_a_single_pair_makes_a_report(tmp_path):
    tallyrec.write_report(make("fasthnbf").fit(csr_array([[2.0]])), tmp_path / "r.html")
    assert "already has every item" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["hpf", "powerlaw", "ensemble"])
def test_replicas_of_data_that_suits_the_model_have_its_degrees(kind):
    counts = np.random.default_rng(0).poisson(0.05, (400, 400))
    check, n_users = replicated_degrees(fitted(make(kind).fit(csr_array(counts))))
    real = check["observed"] @ check["most_degree"]
    replica = check["median"] @ check["most_degree"]
    assert n_users == 400
    assert replica == pytest.approx(real, rel=0.2)


@pytest.mark.parametrize("kind", ["fasthnbf", "hnbf"])
def test_replicas_of_large_counts_have_the_observed_number_of_pairs(kind):
    rng = np.random.default_rng(0)
    counts = (rng.random((300, 300)) < 0.08) * np.ceil(rng.lognormal(5, 1.5, (300, 300)))
    check, _ = replicated_degrees(fitted(make(kind).fit(csr_array(counts))))
    assert check["median"] @ check["most_degree"] == pytest.approx(
        check["observed"] @ check["most_degree"], rel=0.1
    )


def test_the_papers_check_counts_the_scores_above_its_threshold():
    model = make("fasthnbf").fit(csr_array(tastes()))
    above = model.user_factors @ model.item_factors.T > 0.8
    check, ratio = thresholded_degrees(fitted(model), 0.8)
    assert ratio == pytest.approx(above.sum() / np.count_nonzero(tastes()))
    for row in Table(check):
        degrees = above.sum(axis=1 if row["side"] == "user" else 0)
        assert row["median"] == ((row["least_degree"] <= degrees) & (degrees <= row["most_degree"])).sum()


@pytest.mark.parametrize("kind", ["fasthnbf", "hpf"])
def test_one_huge_order_leads_no_factor(kind, tmp_path):
    counts = np.pad(tastes(), ((0, 0), (0, 1)))
    counts[0, -1] = 1000
    names = {item: f"Item {item}" for item in range(60)} | {60: "Bulk"}
    model = make(kind).fit(tallyrec.Interactions.from_matrix(csr_array(counts)).with_names(names))
    assert "Bulk" in model.top_items(1)["name"]
    tallyrec.write_report(model, tmp_path / "r.html")
    leaders = re.findall(r"<ol><li><bdi>([^<]*)", (tmp_path / "r.html").read_text("utf-8"))
    assert len(leaders) == model.n_factors
    assert "Bulk" not in leaders
    reach = fitted(model).scorer.item_reach(fitted(model).data.pairs)
    np.testing.assert_allclose(reach.sum(axis=1), np.count_nonzero(counts, axis=0), rtol=1e-4)


@needs_browser
def test_a_browser_shows_names_as_text(tmp_path):
    report_of("fasthnbf", tmp_path / "r.html")
    dom = dom_of((tmp_path / "r.html").as_uri(), tmp_path)
    assert "<title>FastHNBF report</title>" in dom
    assert "<script" not in dom
    assert "<bdi>&lt;script&gt;</bdi>" in dom
    assert dom.count("<img") == 5


def test_autopf_leads_with_how_good_it_is(tmp_path):
    names = {"item": np.arange(120), "title": [f"<i>Item {item}" for item in range(120)]}
    tallyrec.write_report(fitted_to_past().updated(item_features=names), tmp_path / "r.html")
    top, details = (tmp_path / "r.html").read_text("utf-8").split("<details>")
    titles = [
        "How good it is",
        "What drives it",
        "What each type of event says",
        "What is rising",
        "Examples",
    ]
    assert re.findall(r"<h2>(.*)</h2>", top) == [*titles, "Technical details"]
    assert "AutoPF beats the best baseline" in top and "&lt;i&gt;Item" in top and "<i>Item" not in top
    assert "Factor 1" in details and "Factor 1" not in top


def test_autopf_says_when_it_was_not_measured(tmp_path):
    tallyrec.write_report(fitted_to_past(), tmp_path / "r.html", folds=0)
    assert "Not measured" in (tmp_path / "r.html").read_text("utf-8")
    assert "Not measured, since a backtest needs times" in report_of("auto", tmp_path / "r.html")
