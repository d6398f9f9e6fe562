"""Model predictive control that learns from the plant it controls."""

import lazy_loader

# The names in __init__.pyi load on first use, so the command line starts without CasADi and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
