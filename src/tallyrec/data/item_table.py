"""The earlier name of `SideTable`."""

from tallyrec.data.side_table import SideTable as ItemTable

__all__ = ["ItemTable"]
