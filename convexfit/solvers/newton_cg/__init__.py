"""Newton's method with conjugate gradients, for sparse data whose factorisation would fill in."""

from .solver import NewtonCG

__all__ = ["NewtonCG"]
