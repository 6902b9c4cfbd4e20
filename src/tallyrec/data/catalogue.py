"""The earlier home of `featured`."""

from tallyrec.data.dataset import featured, with_every_featured_item

__all__ = ["featured", "with_every_featured_item"]
