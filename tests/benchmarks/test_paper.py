"""The page of `make paper`."""

import paper
import pytest
from scipy.sparse import csr_array
from support.samples import tastes

import tallyrec


def test_the_page_has_the_data_sets_at_hand_and_the_power_law(tmp_path, monkeypatch):
    def load(name):
        if name != "movielens-100k":
            raise tallyrec.DataError(f"<{name}> could not be downloaded.")
        return tallyrec.Interactions.from_matrix(csr_array(tastes()))

    monkeypatch.setattr(tallyrec, "load_dataset", load)
    monkeypatch.setattr(paper, "N_USERS", 300)
    monkeypatch.setattr(paper, "N_FITTED_USERS", 20)
    monkeypatch.setattr(paper, "N_FITS", 1)
    monkeypatch.setattr(paper.logging.getLogger("tallyrec"), "setLevel", lambda level: None)
    monkeypatch.setattr("sys.argv", ["paper", "--models", "FastHNBF", "--output", str(tmp_path / "p.html")])
    paper.main()
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 and page.count("<table>") == 1
    assert "41.2 / 12.7 / 38.2" in page and "&lt;lastfm-2k&gt; could not" in page


def test_the_limits_shares_add_up_to_one():
    assert paper.limit_shares(0.8, paper.np.arange(1, 10**5)).sum() == pytest.approx(1, abs=1e-4)
