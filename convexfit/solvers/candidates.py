"""From a cone program's point and dual to candidates in the user's terms: the cheap ones first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..certify.certificate import Candidate, Dual
from ..conic.formulation import Iterate
from ..conic.reduced_loss import Centre, Kept
from ..conic.rows import least_weight
from ..convex.conic_forms import ConicFunction
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import EPS, Array, is_dense, norm
from ..regression import Regression
from .base import zero_dual
from .dual_repair import absorbed, magnitudes, overloaded
from .rebalancing import Multiplier, constraint_duals, constraint_multipliers, rebalance

# An objective below the loss of residuals of this many rounding errors may be an exact fit.
NEARLY_EXACT = 1e3
# A corrected residual below this share of the others is what is left of a 0.
CANCELLED = EPS / 64

LossDual = Callable[[Block, Array], Array]


def candidates(iterate: Iterate, y: Array, step: Array | None, is_exact: bool) -> Iterator[Candidate]:
    """Candidates at the iterate's point, plus any `step` without rounding. With `is_exact`, first the zero dual."""
    formulation, p = iterate.formulation, iterate.formulation.problem.p
    correction = None if step is None else iterate.correction + step
    z = iterate.z if correction is None else iterate.z + correction
    helpers = [None if columns is None else z[columns] for _, columns in formulation.constraints]
    zero = [zero_dual(formulation.problem)] if is_exact else []
    for dual in chain(zero, _duals(iterate, y, step)):
        yield Candidate(iterate.z[:p], dual, helpers, None if correction is None else correction[:p], iterate.exact)


def is_nearly_exact(iterate: Iterate) -> bool:
    formulation = iterate.formulation
    problem, error = formulation.problem, NEARLY_EXACT * formulation.rounding_error(iterate.z)
    if problem.conic_loss is not None:
        return iterate.objective <= abs(iterate.program.z[problem.p :]).max(initial=0) * NEARLY_EXACT * EPS
    operators = [each for each in problem.counted_penalties if not each.operator.is_diagonal]
    step = NEARLY_EXACT * EPS * abs(iterate.z)
    noise = problem.spec.lam * sum(abs(each.function.value(each.operator.absolute.matvec(step))) for each in operators)
    return bool(iterate.objective <= problem.statement.uniform_loss(error) + noise)


def _duals(iterate: Iterate, y: Array, step: Array | None) -> Iterator[Dual]:
    program = iterate.program if step is None else iterate.program.in_steps().centred(step)
    if y.shape != program.d.shape or not np.isfinite(y).all():
        return
    y = program.admissible(y)
    if iterate.part.gradient is not None:
        for dual in _through_factor(iterate, program, y):
            yield dual
        shrink = 1.0
    else:
        sizes = magnitudes(program, y, iterate.dual_length(y))
        y, shrink = _shrunk(iterate, program, *absorbed(program, y, program.dual_residual(y), sizes))
        yield (dual := _read(iterate, y, _on_rows(iterate, iterate.loss_dual(y), shrink)))
    yield from _rebalanced(iterate, dual, shrink)


def _rebalanced(iterate: Iterate, dual: Dual, shrink: float) -> Iterator[Dual]:
    """The dual after `rebalance`, if that changes it. Of the data's rows, only those in memory can take part."""
    problem, kept = iterate.formulation.problem, iterate.kept
    lam, p, intercept = problem.spec.lam, problem.p, problem.spec.intercept
    pairs: Any = zip(problem.penalties, dual.penalties, strict=True) if lam else ()
    penalties = [Multiplier.of(each.function, each.operator, lam, y, p) for each, y in pairs]
    groups = constraint_multipliers(problem.constraints, dual.constraints, p)
    fixed, fixed_sizes, loss = np.zeros(p), np.zeros(p), []
    if kept is not None:
        fixed, block, u = fixed + shrink * iterate.part.slope, kept.block, dual.loss.keywords["u"]  # type: ignore[attr-defined]
        fixed_sizes = shrink * iterate.part.outside_dual * problem.survey.lengths / 2
    elif not problem.data.streamed:
        block = problem.data.block
        u = dual.loss(block, block.b)
    if kept is not None or not problem.data.streamed:
        ones = np.ones((len(block.b), int(intercept)))
        rows = np.hstack([block.A, ones]) if is_dense(block.A) else sp.hstack([block.A, ones], format="csr")
        loss = [Multiplier(problem.loss_on(block), -rows, 1.0, u)]
    else:
        fixed -= problem.data.fold(lambda block: (block.rmatvec(dual.loss(block, block.b), intercept),))[0]
        fixed_sizes = np.linalg.norm(iterate.part.residual) * problem.survey.lengths * problem.spec.loss.scale
    everything = [*penalties, *(each for group in groups for each in group), *loss]
    if not (everything and rebalance(everything, fixed, fixed_sizes)):
        return
    overload = max([1.0, *(least_weight(each.function, each.y) / each.weight for each in (*penalties, *loss))])
    again = 1.0 if _is_rigid(problem) or not loss else 1 / overload
    yield Dual(
        _on_rows(iterate, again * loss[0].y, again * shrink) if loss else dual.loss,
        [again * each.y for each in penalties] if lam else dual.penalties,
        constraint_duals(problem.constraints, groups, again),
    )


def _is_rigid(problem: Regression) -> bool:
    """Whether the dual cannot be scaled, since that of a term in conic form must add up to exactly 1."""
    return bool(problem.conic_loss) or any(
        isinstance(each.function, ConicFunction) for each in problem.counted_penalties
    )


def _shrunk(iterate: Iterate, program: Any, y: Array, residual: Array) -> tuple[Array, float]:
    """The dual with the residual that is left put on the norms and then scaled back, and the factor of that."""
    if not residual.any() or _is_rigid(iterate.formulation.problem):
        return y, 1.0
    y, shrink = overloaded(program, y, residual)
    return shrink * y, shrink


def _read(iterate: Iterate, y: Array, loss: LossDual) -> Dual:
    formulation = iterate.formulation
    return Dual(loss, [read(y) for read in formulation.penalties], [read(y) for read, _ in formulation.constraints])


def _on_rows(iterate: Iterate, u: Array, shrink: float) -> Any:
    if iterate.kept is None:
        return lambda block, residual: u
    return partial(
        _beside_tangents, loss=iterate.formulation.problem.statement.loss, kept=iterate.kept, u=u, shrink=shrink
    )


def _beside_tangents(block: Block, residual: Array, loss: Any, kept: Kept, u: Array, shrink: float) -> Array:
    """`u` on the kept rows, and on the others the slopes of their tangents, if they have any."""
    about = kept.linearisation
    dual = np.zeros(len(block.b)) if about is None else shrink * about.slopes(loss(block.b, block.w), block)
    is_here = (kept.ids >= block.first) & (kept.ids < block.first + len(block.b))
    dual[kept.ids[is_here] - block.first] = u[is_here]
    return dual


def _through_factor(iterate: Iterate, program: Any, y: Array) -> Iterator[Dual]:
    """For a loss that depends only on ‖r‖, the dual is W(αr + Aδ), with a small δ that the factor finds."""
    problem, part = iterate.formulation.problem, iterate.part
    factor, u, p = problem.factor, iterate.loss_dual(y), problem.p
    if isinstance(problem.loss_shape, Box):
        alpha = 1 / program.curvature[-1]
    else:  # the last row holds the part of r that no fit explains
        alpha = u[-1] / part.residual[-1] if part.residual[-1] else 0.0
    others, length = np.where(np.arange(len(y)) < program.loss.start, y, 0), norm(u)

    def seen_from_others(delta: Array) -> Any:
        """The program in which the loss's dual is a fixed cost."""
        cost = program.cost.copy()
        cost[:p] = -(alpha * part.gradient + (factor.R @ delta) @ factor.R)
        cost[len(cost) - (not isinstance(problem.loss_shape, Box)) :] = 0
        return replace(program, cost=cost)

    centre = Centre(iterate.z[:p], iterate.exact, None if iterate.correction is None else iterate.correction[:p])

    def dual(others: Array, delta: Array | None, shrink: float) -> Dual:
        loss = partial(_corrected_residual, centre, shrink * alpha, delta)
        return _read(iterate, others, loss)

    if isinstance(problem.loss_shape, Box):
        fixed = seen_from_others(np.zeros(p))
        first, left = absorbed(fixed, others, fixed.dual_residual(others), magnitudes(fixed, others, length))
        if not left.any():
            yield dual(first, None, 1.0)

    # From here on the data's magnitude is not guessed, since one huge cell would make the guess far too large.
    sizes = magnitudes(seen_from_others(np.zeros(p)), others, 0.0)
    delta = factor.inverse @ (u[:-1] - alpha * part.residual[:-1])
    for _ in range(3):
        residual = seen_from_others(delta).dual_residual(others)
        if (abs(residual[:p]) <= EPS * sizes[:p]).all():
            break
        delta = delta + factor.inverse @ (residual[:p] @ factor.inverse)
    fixed = seen_from_others(delta)
    sizes = magnitudes(fixed, others, length)
    second, shrink = _shrunk(iterate, fixed, *absorbed(fixed, others, fixed.dual_residual(others), sizes))
    yield dual(second, shrink * delta, shrink)


def _corrected_residual(at: Centre, alpha: float, delta: Array | None, block: Block, _: Array) -> Array:
    """W(αr + Aδ) for the residual r at the centre."""
    r = block.corrected_residual(*at)
    if delta is None:
        return alpha * (r if block.w is None else block.w * r)
    u = alpha * r + block.predict(delta)
    squares = block.weights * u * u
    u[squares <= CANCELLED**2 * squares.mean()] = 0
    return block.weights * u
