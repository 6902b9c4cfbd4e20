"""Databases: their addresses, connections to them, and writing results. `io.sources.databases` reads."""
