"""Solvers side by side, each measured against a certified optimum. `benchmark` loads its workers on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
