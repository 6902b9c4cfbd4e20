"""Returns are set against purchases as a stack of receipts would be, whatever the order of the rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyrec.data.actions import Action, meaning_of
from tallyrec.data.events import Events
from tallyrec.data.returns import settled

ROWS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(-4, 4).filter(bool), st.integers(0, 5)),
    max_size=40,
)


def events_of(rows):
    table = np.array(rows, float).reshape(-1, 4)
    users, items = table[:, :2].astype(np.int32).T
    return Events(users, items, table[:, 2].astype(np.float32), table[:, 3])


def rows_of(events):
    return sorted(zip(*(array.tolist() for array in events.arrays().values()), strict=True))


def by_stack(rows):
    standing = []
    for user, item, value, time in sorted(rows, key=lambda row: (row[3], -row[2])):
        owed = -value
        for row in reversed(standing):
            if row[:2] == [user, item] and owed > 0:
                taken = min(owed, row[2])
                row[2] -= taken
                owed -= taken
        if value > 0:
            standing.append([user, item, value, time])
    return sorted(tuple(row) for row in standing if row[2] > 0)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ROWS)
def test_each_return_takes_from_the_latest_purchases_before_it(rows):
    events, is_open = settled(events_of(rows))
    assert rows_of(events) == by_stack(rows)
    returned_pairs = {row[:2] for row in rows if row[2] < 0}
    assert is_open.tolist() == [row[:2] in returned_pairs for row in rows]


def test_fractions_cancel_without_a_remainder():
    rows = [(0, 0, 0.001, 0), (0, 0, 100.3, 1), (0, 0, -100.301, 2), (1, 0, 0.1, 0), (1, 0, 0.2, 0)]
    assert len(settled(events_of([*rows, (1, 0, -0.3, 0)]))[0]) == 0


def test_large_amounts_leave_small_ones_alone():
    rows = [(0, 0, 1e12, 0), (0, 0, -1e11, 1), (1, 0, 0.5, 0), (1, 0, -0.25, 1)]
    assert rows_of(settled(events_of(rows))[0])[1] == (1, 0, 0.25, 0)


@pytest.mark.parametrize(
    ("action", "doing", "undoing"),
    [
        (
            Action.PURCHASE,
            "purchase|Order Completed|SALE|buy|transaction|kauf",
            "refund|Order Refunded|RETURN|returned|cancel|order_cancelled|Credit Note|chargeback|void",
        ),
        (
            Action.CART,
            "cart|add_to_cart|addToBasket|Product Added to Cart",
            "remove_from_cart|removeFromBasket|cart_remove|Removed From Bag|deleteCartItem",
        ),
        (Action.LIKE, "like|Liked|thumbs_up", "unlike|dislike|thumbs_down|remove_like|not_interested"),
        (
            Action.SAVE,
            "favourite|fav|add_to_wishlist|bookmark|save|star",
            "unfavourite|unfavorite|remove_from_wishlist|wishlist_remove|unsave|unstar",
        ),
        (Action.FOLLOW, "follow|subscribe", "unfollow|unsubscribe|subscription_cancelled"),
        (Action.OTHER, "view|pv|view_cart|view_return_policy|borrow|begin_checkout|review", ""),
    ],
)
def test_event_types_are_known_by_their_usual_spellings(action, doing, undoing):
    assert {meaning_of(name) for name in doing.split("|")} == {(action, False)}
    assert all(meaning_of(name) == (action, True) for name in undoing.split("|") if name)
