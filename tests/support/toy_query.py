"""A query from outside the package."""

from dataclasses import dataclass
from typing import Annotated

from tallyrec.query.ids import known_or_all
from tallyrec.query.list_requests import ItemListRequest, Length
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.request import About, Kind
from tallyrec.query.rule_arguments import rules_of


@dataclass(frozen=True, eq=False)
class Favourites(ItemListRequest):
    """List the items that each user has most of."""

    command = "favourites"
    route = "/favourites"
    owner = "user"

    users: Annotated[object, About(Kind.USERS, "Whose favourites to list.")] = None
    n: Length = 10
    least: Annotated[float, About(Kind.NUMBER, "The smallest count to list.")] = 1

    def answer(self, fit):
        data = fit.data
        notes = Notes()
        users = known_or_all(data.users, self.users, "user")
        owners = data.users.ids[users]
        rules = rules_of(self, data, owners, users, notes)
        pairs = data.pairs.take(users)
        pairs = pairs.where(pairs.values >= self.least)
        lists = rules.best_of_pairs(pairs, pairs.values, list_length(self, len(users), data.n_items))
        return notes.result(ranking(data, "user", owners, lists, offset=self.offset))
