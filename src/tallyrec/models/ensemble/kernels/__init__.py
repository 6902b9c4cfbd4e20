"""Kernels of the ensemble. ``docs/auto.md`` gives the equations."""
