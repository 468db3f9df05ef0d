"""Least squares under a separable penalty and bounds, on plain arrays, exact to rounding, for one λ or many."""

from .screening import lasso_coefs
from .separable import Separable

__all__ = ["Separable", "lasso_coefs"]
