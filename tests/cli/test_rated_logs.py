"""The commands read ratings as the library does."""

from pathlib import Path

from support.reviews import POTS, TEAS, reviews


def test_a_bare_fit_and_a_history_file_follow_high_ratings(run):
    reviews().drop(columns="time").to_csv("reviews.csv", index=False)
    assert "A rating of 2.5 or less is seen but not liked" in run("fit", "reviews.csv", "-o", "m.tally").err
    stranger = run("recommend", "m.tally", "nobody", "--cold-start", "-n", 12)
    assert set(stranger.column("item")) == {*TEAS, *POTS}
    Path("history.csv").write_text("item,rating\ntea0,1\ntea1,0\npot0,5\n")
    found = run("recommend", "m.tally", "--history", "history.csv", "-n", 20).column("item")
    assert set(found[:5]) == set(POTS[1:])
    assert set(found).isdisjoint(TEAS[:2])
