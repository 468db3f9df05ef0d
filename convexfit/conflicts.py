"""Prove that constraints conflict, and find the few that do. No solver's word is taken for it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .certify.rounding import row_violations
from .engines.conditioning import Frame
from .engines.engine import Clock, Effort, Point
from .engines.polish import polish
from .errors import InfeasibleError, listing
from .linalg.matrices import Array, norm, or_one, peak, scaled, squares
from .problem import Problem
from .problem.program import Program, Tile

MOST_TRIED = 60


def check_feasible(problem: Problem, clock: Clock) -> None:
    """Raise InfeasibleError if the constraints provably conflict."""
    rows = problem.constraint_rows
    if not rows.count:
        return
    program = rows.program(np.zeros(0), problem.n, np.ones(problem.p), rows.count)
    guilty = _conflict(program, np.ones(rows.count, bool), clock)
    if guilty is None:
        return
    # A linear constraint's entries stand or fall one by one; any other constraint as a whole.
    owners = np.arange(rows.count)
    for limit in problem.limits:
        if limit.range is None:
            owners[limit.rows] = limit.rows.start
    suspects = np.unique(owners[guilty])
    for owner in suspects if len(suspects) <= MOST_TRIED else ():
        if guilty[owners == owner].any():
            fewer = _conflict(program, np.isin(owners, owners[guilty]) & (owners != owner), clock)
            guilty = guilty if fewer is None else fewer
    words = [word for limit in problem.limits for word in limit.describe(guilty, problem.data.columns)]
    raise InfeasibleError(
        f"No coefficients meet {'all of these constraints' if len(words) > 1 else 'this constraint'}: "
        f"{listing(words, 12)}. Relax or remove {'one of them' if len(words) > 1 else 'it'}.",
        words,
    )


def _conflict(program: Program, used: Array, clock: Clock) -> Array | None:
    """The rows of a proof that those `used` conflict, or None.

    Minimise the sum of squared violations. If it is not 0, the violations y satisfy Mᵀy = 0 and yᵀd > 0, which no
    feasible point allows (Farkas).
    """
    M = program.matrices()[0]
    stretch = np.ones(len(used))
    for _ in range(3):
        lengths = np.sqrt(squares(scaled(M, None, 1 / or_one(np.sqrt(squares(M, stretch**2)))).T))
        for cones in program.cones:
            lengths[cones.rows] = cones.each(np.maximum.reduceat(lengths[cones.rows], cones.starts))
        stretch = 1 / or_one(lengths)
    soft = replace(
        program,
        tiles=(Tile(slice(0, len(used)), np.arange(M.shape[1]), scaled(M, stretch * used)),),
        d=program.d * stretch * used,
        curvature=np.ones(len(used)),
        origin=np.zeros(0),
    )
    point = Point(soft.z, np.zeros(len(used)))
    for effort in (Effort.COLUMN, Effort.CONSTRAINT):
        point = polish(Frame(soft.centred(point.z), effort), point, clock)
        y, broken = soft.admissible(point.y), row_violations(program.centred(point.z), len(used)) * used
        if broken.max() <= 1e-11:
            return None
        sizes = soft.tiles[0].back(y, M.shape[1], absolute=True)
        balanced = (abs(soft.imbalance(y)) <= 1e-12 * (sizes + norm(y) * np.sqrt(squares(soft.tiles[0].matrix)))).all()
        if balanced and y @ soft.d > 0.5 * (y @ y) > 0:
            return used & (abs(y) > 1e-9 * peak(y))
    return None
