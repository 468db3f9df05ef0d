"""Small, dense, well-conditioned fits, for which compiling a cone program would take longer than solving it.

Each method finds the optimum's active set, solves the linear system that it defines, and refines that once in extra
precision. It gives up on anything degenerate, which leaves the choice among several optima to the general solvers.
"""

from .solver import small_first

__all__ = ["small_first"]
