"""The old name of `occasions`."""

from tallyrec.models.auto.occasions import Occasions as Visits

__all__ = ["Visits"]
