"""Oracles and sample data that several test files share."""
