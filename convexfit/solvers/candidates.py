"""From a cone program's point and dual to candidates in the user's terms: the cheap ones first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..certify.certificate import Candidate, Dual
from ..conic.formulation import Iterate
from ..conic.program import Program
from ..conic.reduced_loss import Centre
from ..conic.rows import least_weight
from ..convex.conic_forms import ConicFunction
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import EPS, Array, magnitude, norm, peak, with_ones
from ..regression import Regression
from .base import zero_dual
from .dual_repair import absorbed, magnitudes, overloaded
from .loss_duals import BesideTangents, CorrectedResidual, Explicit
from .rebalancing import Multiplier, constraint_duals, constraint_multipliers, rebalance

# An objective below the cost of this many rounding errors may be an exact fit.
NEARLY_EXACT = 1e3
# Steps of iterative refinement for the correction to a residual. Each gains what the factor's condition allows.
CORRECTION_STEPS = 3
# Refinement shrinks a dual that should be 0 without end, but such specks never balance. Below this share they are 0.
SPECK = EPS**2


def candidates(
    iterate: Iterate, y: Array, step: Array | None, is_exact: bool, may_rebalance: bool
) -> Iterator[Candidate]:
    """Candidates at the iterate's point, plus any `step` without rounding. With `is_exact`, first the zero dual."""
    problem = iterate.formulation.problem
    correction = None if step is None else iterate.correction + step
    z = iterate.z if correction is None else iterate.z + correction
    helpers = [None if columns is None else z[columns] for _, columns in iterate.formulation.constraints]
    own_correction = None if correction is None else correction[: problem.p]
    for dual in chain([zero_dual(problem)] if is_exact else [], _duals(iterate, y, step, may_rebalance)):
        yield Candidate(iterate.z[: problem.p], dual, helpers, own_correction, iterate.exact)
    if is_exact or not problem.survey.target_length:  # the origin, if it is as good, has no rounding errors
        yield Candidate(np.zeros(problem.p), zero_dual(problem), helpers)


def is_nearly_exact(iterate: Iterate) -> bool:
    """Whether the objective is so small that it may be only rounding error."""
    formulation, problem = iterate.formulation, iterate.formulation.problem
    step = NEARLY_EXACT * EPS * abs(iterate.z)
    if problem.conic_loss is not None:
        return bool(iterate.objective <= step[problem.p :].max(initial=0))
    noise = problem.statement.uniform_loss(NEARLY_EXACT * formulation.rounding_error(iterate.z))
    for each in problem.counted_penalties:
        if not each.operator.is_diagonal:
            noise += problem.spec.lam * abs(each.function.value(each.operator.absolute.matvec(step)))
    return bool(iterate.objective <= noise)


def _duals(iterate: Iterate, y: Array, step: Array | None, may_rebalance: bool) -> Iterator[Dual]:
    program = iterate.program if step is None else iterate.program.in_steps().centred(step)
    if y.shape != program.d.shape or not np.isfinite(y).all():
        return
    through = _through_rows if iterate.loss.gradient is None else _through_factor
    for dual in through(iterate, program, program.project_dual(y)):
        yield dual
    if may_rebalance and (rebalanced := _rebalanced(iterate, dual)) is not None:
        yield rebalanced
    if step is not None and (is_speck := (y != 0) & (abs(y) < SPECK * peak(y))).any():
        yield from through(iterate, program, program.project_dual(np.where(is_speck, 0, y)))


def _read(iterate: Iterate, y: Array, loss: Any) -> Dual:
    formulation = iterate.formulation
    return Dual(loss, [read(y) for read in formulation.penalties], [read(y) for read, _ in formulation.constraints])


def _is_rigid(problem: Regression) -> bool:
    """Whether the dual cannot be scaled, since that of a term in conic form must add up to exactly 1."""
    functions = (problem.conic_loss, *(each.function for each in problem.counted_penalties))
    return any(isinstance(each, ConicFunction) for each in functions)


def _repaired(iterate: Iterate, program: Program, y: Array, dual_length: float) -> tuple[Array, float]:
    """The dual after the cheap repairs, and the factor by which they scaled all of it."""
    y, left = absorbed(program, y, program.dual_residual(y), magnitudes(program, y, dual_length))
    if not left.any() or _is_rigid(iterate.formulation.problem):
        return y, 1.0
    y, shrink = overloaded(program, y, left)
    return shrink * y, shrink


def _through_rows(iterate: Iterate, program: Program, y: Array) -> Iterator[Dual]:
    """The program holds the user's rows, or some of them and a tangent to the others."""
    y, shrink = _repaired(iterate, program, y, iterate.dual_length(y))
    u, loss = iterate.loss_dual(y), iterate.formulation.problem.statement.loss
    if (kept := iterate.kept) is None:
        yield _read(iterate, y, Explicit(u))
    else:
        yield _read(iterate, y, BesideTangents(u, kept.ids, kept.linearisation, loss, shrink))


def _through_factor(iterate: Iterate, program: Program, y: Array) -> Iterator[Dual]:
    """For a loss that depends only on ‖r‖, the dual is W(αr + Aδ), with a small δ that the factor finds."""
    problem, loss = iterate.formulation.problem, iterate.loss
    factor, p, u = problem.factor, problem.p, iterate.loss_dual(y)
    centre = Centre(iterate.z[:p], iterate.exact, None if iterate.correction is None else iterate.correction[:p])
    is_square = isinstance(problem.loss_shape, Box)
    # A norm's α shows in the last row, which holds the part of r that no fit explains.
    alpha = 1 / program.curvature[-1] if is_square else loss.residual[-1] and u[-1] / loss.residual[-1]
    others = np.where(np.arange(len(y)) < program.loss.start, y, 0)

    def with_fixed_loss(delta: Array) -> Program:
        """The program in which the loss's dual is a given cost. A norm's epigraph variable, the last, drops out."""
        cost = program.cost.copy()
        cost[:p] = -(alpha * loss.gradient + (factor.R @ delta) @ factor.R)
        if not is_square:
            cost[-1] = 0
        return replace(program, cost=cost)

    uncorrected = with_fixed_loss(np.zeros(p))
    if is_square:  # the gradient at r is often dual enough
        sizes = magnitudes(uncorrected, others, norm(u))
        balanced, left = absorbed(uncorrected, others, uncorrected.dual_residual(others), sizes)
        if not left.any():
            yield _read(iterate, balanced, CorrectedResidual(centre, alpha))

    # Here the data's magnitude is left out, since one huge cell would make the estimate of it far too large.
    negligible = EPS * magnitudes(uncorrected, others, 0.0)[:p]
    delta = factor.inverse @ (u[:-1] - alpha * loss.residual[:-1])
    for _ in range(CORRECTION_STEPS):
        residual = with_fixed_loss(delta).dual_residual(others)[:p]
        if (abs(residual) <= negligible).all():
            break
        delta = delta + factor.inverse @ (residual @ factor.inverse)
    balanced, shrink = _repaired(iterate, with_fixed_loss(delta), others, norm(u))
    yield _read(iterate, balanced, CorrectedResidual(centre, shrink * alpha, shrink * delta))


def _rebalanced(iterate: Iterate, dual: Dual) -> Dual | None:
    """The dual after `rebalance`, or None if that does not change it."""
    problem = iterate.formulation.problem
    lam, p = problem.spec.lam, problem.p
    pairs: Any = zip(problem.penalties, dual.penalties, strict=True) if lam else ()
    penalties = [Multiplier.of(each.function, each.operator, lam, y, p) for each, y in pairs]
    groups = constraint_multipliers(problem.constraints, dual.constraints, p)
    loss, fixed, fixed_sizes = _movable_loss(iterate, dual.loss)
    objective = [*penalties, loss] if loss else penalties
    everything = [*chain(*groups), *objective]
    if not (everything and rebalance(everything, fixed, fixed_sizes)):
        return None
    shrink, on_rows = 1.0, dual.loss
    if loss and not _is_rigid(problem):
        shrink = 1 / max(1.0, *(least_weight(each.function, each.y) / each.weight for each in objective))
    if loss and isinstance(on_rows, BesideTangents):
        on_rows = replace(on_rows, u=shrink * loss.y, shrink=shrink * on_rows.shrink)
    elif loss:
        on_rows = Explicit(shrink * loss.y)
    slopes = [shrink * each.y for each in penalties] if lam else dual.penalties
    return Dual(on_rows, slopes, constraint_duals(problem.constraints, groups, shrink))


def _movable_loss(iterate: Iterate, dual: Any) -> tuple[Multiplier | None, Array, Array]:
    """The loss's dual on the rows that are at hand; the other rows' share of the dual residual, and about its size."""
    problem, loss = iterate.formulation.problem, iterate.loss
    lengths, intercept = problem.survey.lengths, problem.spec.intercept

    def on(block: Block, u: Array) -> Multiplier:
        return Multiplier(problem.loss_on(block), -with_ones(block.A, intercept), 1.0, u)

    if iterate.kept is not None:
        outside = dual.shrink * np.broadcast_to(loss.linear_term, lengths.shape)
        return on(iterate.kept.block, dual.u), outside, loss.outside_dual * lengths / 2
    if not problem.data.streamed:
        block = problem.data.block
        return on(block, dual(block, block.b)), 0 * lengths, 0 * lengths
    gradient, sizes = problem.data.fold(partial(gradient_and_sizes, dual, intercept))
    return None, -gradient, sizes


def gradient_and_sizes(dual: Any, intercept: bool, block: Block) -> tuple[Array, Array]:
    u = dual(block, block.b)
    sizes = magnitude(block.A.T, u)
    return block.rmatvec(u, intercept), np.append(sizes, abs(u).sum()) if intercept else sizes
