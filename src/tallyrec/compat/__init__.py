"""tallyrec's models behind other libraries' interfaces. This package is public."""

from tallyrec.compat import implicit

__all__ = ["implicit"]
