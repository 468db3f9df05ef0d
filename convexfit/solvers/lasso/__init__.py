"""The lasso and the elastic net on plain arrays, exact to rounding, for one λ or many."""

from .screening import lasso_coefs

__all__ = ["lasso_coefs"]
