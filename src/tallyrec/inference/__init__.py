"""Fitting algorithms. They know arrays and indices, never ids."""
