"""The old place of `models.links`."""

from tallyrec.models.links import ItemLinks

__all__ = ["ItemLinks"]
