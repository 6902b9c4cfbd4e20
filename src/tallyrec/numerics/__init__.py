"""Numerical code that the families share: compiled kernels over plain arrays, and the threads that run them.

A kernel here calls only functions of its own module and of ``primitives``; see `compiling` for why.
"""
