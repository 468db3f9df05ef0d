"""The points that the checker is offered for one answer of a solver, the cheapest first."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...cone_program import ConeProgram, Point
from ...linalg.matrices import Array
from .interior import clipped, tidied
from .polish import guessed, polished, signed, snapped

Candidate = tuple[Point, Array | None]  # a point, and its active rows if it is polished


def candidates(program: ConeProgram, x: Array, z: Array, units: Array | None, is_vertex: bool) -> Iterator[Candidate]:
    """`units` are those of the rows in which the solver worked. The last point is the answer as it came."""
    has_objective = program.c.any() or program.structure.P.nnz > 0
    if not program.structure.cones:
        active = guessed(program, x, z)
        if is_vertex:
            yield from _cleaned(program, np.concatenate([x, z * has_objective]), active)
        yield from from_active_set(program, x, z * has_objective, active)
    if not program.b.any():  # the origin may be the optimum, which no relative test of a point near it can show
        yield tidied(program, 0 * x, z, units), None
    yield tidied(program, x, z * has_objective, units), None


def from_active_set(program: ConeProgram, x: Array, z: Array, active: Array) -> Iterator[Candidate]:
    for pair, final in polished(program, x, z, active):
        yield from _cleaned(program, pair, final)


def _cleaned(program: ConeProgram, pair: Array, active: Array) -> Iterator[Candidate]:
    n, point = len(program.c), snapped(program, pair)
    yield point._replace(x=clipped(program, point.x)), active
    if np.count_nonzero(point.x) + np.count_nonzero(point.z) < np.count_nonzero(pair):
        yield signed(program, clipped(program, pair[:n]), pair[n:]), active
