"""LEFTOVER: use query.rankings."""

from tallyrec.query.rankings import item_ranking, list_length

__all__ = ["item_ranking", "list_length"]
