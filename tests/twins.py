"""The oracle for a well-scaled problem in plain cvxpy. It never abstains.

An answer is right once an independent solver reaches the same objective, and wrong once one finds a feasible point
with a lower one. A solver that fails, or stops at a higher objective, settles nothing, and the next one is tried.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cvxpy as cp
import numpy as np

NO_REFERENCE = "the oracle found no reference"
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
SOLVERS = [
    ("CLARABEL", TIGHT),
    ("ECOS", {"abstol": 1e-12, "reltol": 1e-12, "feastol": 1e-12, "max_iters": 300}),
    (
        "CLARABEL",
        {**TIGHT, "equilibrate_enable": False, "max_step_fraction": 0.8, "static_regularization_constant": 1e-12},
    ),
    ("CLARABEL", {}),
    ("SCS", {"eps": 1e-11, "max_iters": 5000}),
]


def image_differences(order, shape):
    """The matrix of numpy.diff along each axis of a row-major image in turn."""
    n = int(np.prod(shape))
    pixels = np.eye(n).reshape(*shape, n)
    return np.vstack([np.diff(pixels, order, axis).reshape(-1, n) for axis in range(len(shape))])


@dataclass
class Twin:
    """Minimise objective(z) subject to constraints(z), both functions of a cvxpy vector.

    Objectives that differ by 1e-8 of `size` count as equal. `scalings` are other units in which to try the variables.
    `repair` moves a solver's point into the feasible set, for problems in which the slightest violation pays.
    """

    width: int
    objective: Callable
    constraints: Callable = lambda z: []
    size: float = 0.01
    scalings: tuple = ()
    repair: Callable = lambda point: point

    def measure(self, point):
        """A point's objective, and its worst violation relative to its size."""
        z = cp.Variable(self.width, value=point)
        with np.errstate(all="ignore"):
            violation = max((np.max(each.violation()) for each in self.constraints(z)), default=0)
            return float(self.objective(z).value), violation / max(1, abs(point).max())

    def references(self, level=1.0):
        """The points at which solvers stop, the likeliest first. `level` is roughly the optimal value."""
        for (solver, options), units, divisor in self._attempts(max(abs(level), self.size)):
            u = cp.Variable(self.width)
            z = u if units is None else cp.multiply(units, u)
            try:
                with warnings.catch_warnings(action="ignore"):
                    cp.Problem(cp.Minimize(self.objective(z) / divisor), self.constraints(z)).solve(solver, **options)
            except cp.SolverError:
                continue
            if u.value is not None and np.isfinite(u.value).all():
                yield self.repair(z.value)

    def _attempts(self, level):
        return product(SOLVERS, (None, *self.scalings), (1.0, level))

    def fault(self, point, objective, lower_bound):
        """What is wrong with a point, its reported objective or its bound; None if nothing is."""
        reached, violation = self.measure(point)
        if not violation <= 1e-9:
            return f"a constraint is broken by {violation:.1e}"
        if not abs(objective - reached) <= 1e-8 * abs(reached) + 1e-7 * self.size:
            return f"the objective is reported as {objective} but is {reached}"
        for reference in self.references(reached):
            best, violation = self.measure(reference)
            allowed = 3e-8 * abs(best) + 1e-8 * self.size
            is_feasible = violation <= 1e-11
            if is_feasible and reached > best + allowed:
                return f"the objective is {reached}, but {best} is possible"
            # A bound has no tolerance to spend, so it is held more tightly where the reference breaks nothing at all.
            if is_feasible and not lower_bound <= best + allowed / (1 if violation else 100):
                return f"the lower bound is {lower_bound}, but {best} is possible"
            if violation <= 1e-8 and abs(reached - best) <= allowed and lower_bound <= best + allowed:
                return None
        return f"{NO_REFERENCE} for an objective of {reached}"
