"""Look for a proof that constraints conflict, and for the few that do. `certify` judges each proof."""

from __future__ import annotations

from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np

from ..certify.feasibility import is_conflict
from ..conic.conditioning import ScaledProgram
from ..conic.equilibration import curtis_reid_lengths
from ..conic.program import SMALL_TOP_ENTRIES, Point, Program, Submatrix
from ..conic.rows import Rows
from ..conic.scaling import Conditioning
from ..errors import InfeasibleError, listing
from ..linalg.interrupts import watching
from ..linalg.matrices import Array, or_one, peak, scaled, squares
from ..problem import Constraint
from ..regression import Regression
from .base import Clock
from .polish import polish
from .rebalancing import constraint_duals, constraint_multipliers, rebalance

# With more constraints than this in a proof, trying to do without each would take too long.
MOST_TRIED = 60
# A violation below this share of the largest is the rounding error of a row that holds.
NEGLIGIBLE = 1e-9
SCALING_SWEEPS = 3  # the scales need only be roughly right

# The first constraint of each problem in which no conflict was found. The fits of a path share it.
_SEARCHED: WeakSet[Constraint] = WeakSet()


def check_feasible(problem: Regression, clock: Clock) -> None:
    """Raise InfeasibleError if the constraints provably conflict. The data plays no part, and one search is enough."""
    if not problem.constraints or problem.constraints[0] in _SEARCHED:
        return
    search = _Search(problem, clock)
    guilty = search.proof(np.ones(len(search.owners), bool))
    if guilty is None:
        _SEARCHED.add(problem.constraints[0])
        return
    owners = search.owners
    suspects = np.unique(owners[guilty])
    for owner in suspects if len(suspects) <= MOST_TRIED else ():
        if guilty[owners == owner].any():
            fewer = search.proof(np.isin(owners, owners[guilty]) & (owners != owner))
            guilty = guilty if fewer is None else fewer
    words = [
        word
        for limit, parts in zip(problem.limits, search.rows, strict=True)
        for word in limit.describe([guilty[rows] for rows in parts], problem.data.columns)
    ]
    raise InfeasibleError(
        f"No coefficients meet {'all of these constraints' if len(words) > 1 else 'this constraint'}: "
        f"{listing(words, 12)}. Relax or remove {'one of them' if len(words) > 1 else 'it'}.",
        words,
    )


class _Search:
    """The constraints alone, as a program. `owners` numbers the rows by the constraint that they stand or fall with."""

    def __init__(self, problem: Regression, clock: Clock) -> None:
        self.problem, self.clock, rows = problem, clock, Rows(problem.n)
        self.readers, self.rows, owners = [], [], []
        for limit in problem.limits:
            first, parts = rows.count, []
            for part in limit.parts:
                start = rows.count
                self.readers.append(rows.constraint(part)[0])
                parts.append(slice(start, rows.count))
            self.rows.append(parts)
            # A linear constraint's entries count one by one, and any other constraint as a whole.
            owners.append(np.arange(first, rows.count) if limit.range else np.full(rows.count - first, first))
        self.owners = np.concatenate(owners)
        self.program = rows.program(np.zeros(0), problem.n, np.ones(problem.n), rows.count)
        self.stretch = _row_scales(self.program)

    def proof(self, used: Array) -> Array | None:
        """The rows of a proof that those `used` conflict, or None.

        Minimise the sum of squared violations. If it is not 0, the violations are a Farkas ray.
        """
        program, stretch = self.program, self.stretch * used
        M = scaled(program.top_matrix(as_dense=program.z.size * len(used) <= SMALL_TOP_ENTRIES), stretch)
        soft = replace(
            program,
            submatrices=(Submatrix(slice(0, len(used)), np.arange(M.shape[1]), M),),
            d=program.d * stretch,
            curvature=np.ones(len(used)),
            top_offsets=np.zeros(0),
        )
        point = Point(soft.z, np.zeros(len(used)))
        for conditioning in (Conditioning.COLUMN, Conditioning.CONSTRAINT):
            with watching(self.clock.check):
                point = polish(ScaledProgram(soft.centred(point.z), conditioning), point, self.clock)
                y = soft.project_dual(point.y)
                y *= stretch * (abs(y) > NEGLIGIBLE * peak(y))
                if self._is_proof([read(y) for read in self.readers]):
                    return y != 0
        return None

    def _is_proof(self, ray: list[Any]) -> bool:
        constraints, n = self.problem.constraints, self.problem.n
        groups = constraint_multipliers(constraints, ray, n)
        rebalance([each for group in groups for each in group], np.zeros(n), np.zeros(n))
        return is_conflict(constraints, constraint_duals(constraints, groups), n)


def _row_scales(program: Program) -> Array:
    """Scales that give the rows unit length once the columns have it. A cone's rows share theirs."""
    M = program.top_matrix()
    column_lengths = curtis_reid_lengths(M, np.ones(M.shape[1]))  # which the units of the rows do not sway
    for _ in range(SCALING_SWEEPS):
        lengths = np.sqrt(squares(scaled(M, None, 1 / or_one(column_lengths)).T))
        for cones in program.cones:
            lengths[cones.rows] = cones.repeat(np.maximum.reduceat(lengths[cones.rows], cones.starts))
        stretch = 1 / or_one(lengths)
        column_lengths = np.sqrt(squares(M, stretch**2))
    return stretch
