"""Which column of a table has which role: by the caller's choice, its name, its cells or its position."""
