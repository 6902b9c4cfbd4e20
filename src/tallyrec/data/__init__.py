"""Ids, interactions, readers, splits and downloads."""
