"""Which scalings one solver gets a program in, and to what accuracy. Each choice follows from the answers so far."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...certify.general.optimality import Judgement
from ...certify.general.units import units
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ...linalg.matrices import Array
from . import scalings
from .scalings import Scaling

# The accuracies are empirical. On an LP or QP a solver need only show polish the active set.
BEFORE_POLISH = 1e-9
FIRST_ORDER_BEFORE_POLISH = 1e-5
# On curved cones, an answer that is this far within the usual `tol` needs no second solve.
CURVED = 1e-10
CURVED_SHARE = 1e-4  # of a tighter `tol`

# A program is rescaled at once if the base-2 logarithms of A's or P's entries average outside this range.
USUAL_BITS = -20, 10
SETBACK = 10  # an answer becomes the next centre unless it is this many times worse than the last one
REBALANCINGS = 3
ZOOMS = 12
ZOOM_MARGIN = 10  # a zoomed scaling counts this many times the gap as 1
MARGIN_GROWTH = 3  # and this many times more for each answer that has run off
# There a solver aims at only this share of `tol`, since each further digit may take x ten times further out,
ZOOMED_SHARE = 0.1
LOOSEST_ZOOMED = 1e-3  # but it is asked for at least this.


class JudgedPoint(NamedTuple):
    point: Point
    judgement: Judgement


class Plan(NamedTuple):
    """`start` is a dual point in the scaling, for a solver that can go on from one."""

    scaling: Scaling
    accuracy: float
    start: Array | None = None


def _is_far_from_one(program: ConeProgram) -> bool:
    entries = program.structure.A.data, program.structure.P.data
    return any(len(own) and not USUAL_BITS[0] < np.log2(abs(own)).mean() < USUAL_BITS[1] for own in entries)


class Schedule:
    """As written and rescaled, each followed by solves around its answer. Tell it of each answer by `note`."""

    def __init__(self, program: ConeProgram, backend: Backend, tol: float) -> None:
        self._program, self._is_first_order, self._tol = program, backend.is_first_order, tol
        self._centre: JudgedPoint | None = None
        self._latest: JudgedPoint | None = None
        self._runs = 0

    def note(self, attempt: JudgedPoint) -> None:
        self._latest = attempt
        if self._centre is None or attempt.judgement.error <= SETBACK * self._centre.judgement.error:
            self._centre = attempt

    def __iter__(self) -> Iterator[Plan]:
        program = self._program
        is_rescaled_first = _is_far_from_one(program)
        yield self._plan(scalings.equilibrated(program) if is_rescaled_first else Scaling(program))
        if scalings.can_zoom(program.structure) and not self._is_first_order:
            yield from self._zooms()
        # The user's own units come before new ones, unless they are far off.
        if is_rescaled_first:
            yield from self._rebalancings()
            yield from self._centred()
        else:
            yield from self._centred()
            yield from self._rebalancings()
        self._centre = None
        yield self._plan(Scaling(program) if is_rescaled_first else scalings.equilibrated(program))
        yield from self._rebalancings()

    def _plan(self, scaling: Scaling) -> Plan:
        """A first-order solver gains a digit with each run, from the last answer. Any other gains one, once."""
        self._runs += 1
        is_curved = bool(self._program.structure.cones)
        if not self._is_first_order:
            first = min(CURVED, CURVED_SHARE * self._tol) if is_curved else BEFORE_POLISH
            return Plan(scaling, first if self._runs == 1 else first / 10)
        accuracy = (self._tol if is_curved else 10 * FIRST_ORDER_BEFORE_POLISH) / 10**self._runs
        if self._centre is None or scaling.origin is None:
            return Plan(scaling, accuracy)
        return Plan(scaling, accuracy, scaling.scaled_dual(self._centre.point.z))

    def _centred(self) -> Iterator[Plan]:
        if self._centre:
            yield self._plan(scalings.centred(self._program, self._centre.point))

    def _zooms(self) -> Iterator[Plan]:
        """Each goes on from the last answer, whose primal point is often better even if its dual is worse."""
        setbacks = 0
        for _ in range(ZOOMS):
            if self._latest is None:
                return
            point, judgement = self._latest
            self._latest = None
            if judgement.error > 1 and self._centre is not None:  # it has run off
                point, judgement = self._centre
                setbacks += 1
            scale, gap = judgement.scale, judgement.excess
            if not (0 < scale < np.inf and gap < np.inf):
                return
            margin = ZOOM_MARGIN * MARGIN_GROWTH**setbacks
            objective_unit = min(margin * max(gap, self._tol * scale), scale)
            accuracy = min(ZOOMED_SHARE * self._tol * scale / objective_unit, LOOSEST_ZOOMED)
            yield Plan(scalings.zoomed(self._program, point, objective_unit), accuracy)

    def _rebalancings(self) -> Iterator[Plan]:
        for _ in range(REBALANCINGS):
            if (centre := self._centre) is None:
                return
            objective_unit = max(centre.judgement.scale, centre.judgement.excess)
            objective_unit = objective_unit if 0 < objective_unit < np.inf else self._program.derived(units).objective
            yield self._plan(scalings.rebalanced(self._program, centre.point, objective_unit))
            if self._centre is centre:
                return
