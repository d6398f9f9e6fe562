"""Linear quadratic control of a plant that is known only from data."""

import lazy_loader

# The names in __init__.pyi load on first use, so a solver service serves a regulator without cvxpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
