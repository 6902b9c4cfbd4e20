"""Item features as tokens: a category is one, a list several, text its words, and a number its quantile."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.data.pairs import Pairs

N_BINS = 10

# Chinese, Japanese and Thai put no spaces between words, so each two neighbouring characters count as one.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{2,}")


class Tokens(NamedTuple):
    """Which items carry which tokens."""

    pairs: Pairs  # items by tokens, with values of 1
    labels: list[tuple[str, str]]  # each token's column, and its category, entry, word or range


def tokenized(columns: Mapping[str, FeatureColumn], n_items: int) -> Tokens | None:
    """The tokens of columns that have a row for each item, or None if every cell is blank."""
    labels: list[tuple[str, str]] = []
    items, tokens = [], []
    for name, column in columns.items():
        by_item = _tokens_by_item(column)
        distinct = sorted(set(chain.from_iterable(by_item)))
        index_of = {token: index for index, token in enumerate(distinct, len(labels))}
        labels += [(name, token) for token in distinct]
        items.append(np.repeat(np.arange(n_items, dtype=np.int32), list(map(len, by_item))))
        tokens.append(np.fromiter(map(index_of.__getitem__, chain.from_iterable(by_item)), np.int32))
    if not labels:
        return None
    rows = np.concatenate(items)
    pairs = Pairs.from_triples(rows, np.concatenate(tokens), np.ones(len(rows)), (n_items, len(labels)))
    return Tokens(pairs.binary(), labels)


def _tokens_by_item(column: FeatureColumn) -> list[Sequence[str]]:
    if column.kind.is_numeric:
        return _ranges(column)
    cells = column.cells.tolist()
    if column.kind is FeatureKind.LIST:
        return [[entry.casefold() for entry in cell] for cell in cells]
    if column.kind is FeatureKind.TEXT:
        return _words(cells)
    return [(cell.casefold(),) if cell else () for cell in cells]


def _words(texts: Iterable[str]) -> list[Sequence[str]]:
    """Each text's runs of letters, marks and digits, without case."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    characters = set(chain.from_iterable(folded))
    gaps = {ord(each): " " for each in characters if unicodedata.category(each)[0] not in "LMN"}
    spelling: dict[str, str] = {}  # one string for each word, however often it occurs
    return [
        [spelling.setdefault(word, word) for word in _UNSPACED.sub(_bigrams, text.translate(gaps)).split()]
        for text in folded
    ]


def _bigrams(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1))


def _ranges(column: FeatureColumn) -> list[Sequence[str]]:
    """Each cell's quantile bin, as the range of the values in it. Equal values share a bin."""
    filled = ~np.isnan(column.cells)
    values, places, counts = np.unique(column.cells[filled], return_inverse=True, return_counts=True)
    bins = np.arange(len(values))
    if len(values) > N_BINS:
        middle_ranks = np.cumsum(counts) - counts / 2
        bins = (middle_ranks * N_BINS / counts.sum()).astype(np.int64)
    labels = {each: (_range_text(values[bins == each], column.kind),) for each in np.unique(bins).tolist()}
    item_bins = np.full(len(filled), -1)
    item_bins[filled] = bins[places]
    return [labels.get(each, ()) for each in item_bins.tolist()]


def _range_text(ascending: np.ndarray, kind: FeatureKind) -> str:
    ends = ascending[[0, -1]].tolist()
    if kind is FeatureKind.DATE:
        texts = [str(np.datetime64(int(end), "s")).removesuffix("T00:00:00") for end in ends]
    else:
        texts = [f"{end:.15g}" for end in ends]
    return " to ".join(dict.fromkeys(texts))
