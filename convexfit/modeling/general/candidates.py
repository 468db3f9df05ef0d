"""The points that the checker is offered for one answer of a solver, the cheapest first."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...certify.general.sizes import roundoff
from ...certify.general.units import units as units_of
from ...cone_program import ConeProgram, Point
from ...linalg.matrices import EPS, Array, scaled
from . import auxiliary, newton
from .bounds import within_bounds
from .polish import guessed_active, on_active_rows, polished, signed, snapped
from .projections import checkable, clipped, into_cones

VERTEX_NOISE = 1e-11  # as a share of the largest entry, what the simplex method may leave of a 0
REPAIRS = 5  # Newton steps on the dual of a cone program


def candidates(
    program: ConeProgram, x: Array, z: Array, units: Array | None, is_vertex: bool, deadline: float, may_repair: bool
) -> Iterator[Point]:
    """`units` are those of the rows in which the solver worked."""
    has_objective = program.c.any() or program.structure.P.nnz > 0
    dual = z if has_objective else np.zeros(len(z))
    if not program.structure.cones:
        if is_vertex:
            yield from _from_vertex(program, x, dual)
        for pair, _ in polished(program, x, dual, guessed_active(program, x, z), deadline, is_patient=not is_vertex):
            yield from cleaned(program, pair)
    x = _on_linear_rows(program, x, deadline)
    if not program.b.any():  # the origin may be the optimum, which no relative test of a point near it can show
        yield checkable(program, np.zeros(len(x)), z, units)
    point = checkable(program, x, dual, units)
    yield point
    if program.structure.cones and has_objective and may_repair:
        yield from _with_repaired_duals(program, point)


def _from_vertex(program: ConeProgram, x: Array, z: Array) -> Iterator[Point]:
    """A vertex needs no polish, unless it is degenerate and so has rounding errors in place of zeros."""
    pair = np.concatenate([x, z])
    rounded = snapped(program, pair, VERTEX_NOISE).x
    if np.count_nonzero(rounded) < np.count_nonzero(snapped(program, pair).x):
        yield from cleaned(program, np.concatenate([on_active_rows(program, rounded, z), z]))
    yield from cleaned(program, pair)


def _on_linear_rows(program: ConeProgram, x: Array, deadline: float) -> Array:
    """The nearest point that meets the linear rows to rounding, as an iterative solver's answer seldom does."""
    structure, n = program.structure, len(x)
    x, rows = clipped(program, x), slice(n, n + structure.linear)
    residuals, terms = program.residuals(np.append(x, np.zeros(len(program.b))))
    violations = residuals[rows]
    violations[: structure.equalities] = abs(violations[: structure.equalities])
    if (violations <= (structure.derived(roundoff) * terms)[rows]).all():
        return x
    projection = auxiliary.projection(program, x)
    active = (projection.b <= 0) | (np.arange(structure.linear) < structure.equalities)
    for pair, _ in polished(projection, np.zeros(n), np.zeros(structure.linear), active, deadline):
        return x + pair[:n]
    return x


def _with_repaired_duals(program: ConeProgram, point: Point) -> Iterator[Point]:
    """The point with duals that are ever nearer to feasible, for as long as that narrows the gap."""
    structure, natural, z = program.structure, program.derived(units_of), point.z
    gradient, transposed = structure.P @ point.x + program.c, structure.A.T.tocsr()
    # Where the objective is curved, a residual costs only its square.
    rows = natural.plain_rows(structure)
    M, damping = scaled(transposed, None, 1 / rows), abs(structure.P.diagonal())
    reach, before = np.maximum(abs(point.x), natural.columns * natural.limit), np.inf
    for _ in range(REPAIRS):
        step = newton.step(structure, M, z * rows, transposed @ z - gradient, dual=True, damping=damping)
        z = into_cones(structure, z - step / rows, 1 / natural.rows, dual=True)
        yield point._replace(z=z)
        gap = abs(transposed @ z - gradient) @ reach
        if not EPS * abs(gradient) @ reach < gap < before:
            return
        before = gap


def cleaned(program: ConeProgram, pair: Array) -> Iterator[Point]:
    """A polished pair (x, z) with its rounding errors set to 0, and then without, in case they were none."""
    n, point = len(program.c), snapped(program, pair)
    yield Point(within_bounds(program, point.x), point.z)
    if np.count_nonzero(point.x) + np.count_nonzero(point.z) < np.count_nonzero(pair):
        yield signed(program, within_bounds(program, pair[:n]), pair[n:])
