"""Many related fits: over specs, targets, weights, rows or λ. Paths, folds and the bootstrap all go through here."""

from .bootstrapping import Bootstrap, bootstrap
from .fits import Fits
from .many import solve_many

__all__ = ["Bootstrap", "Fits", "bootstrap", "solve_many"]
