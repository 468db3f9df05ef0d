"""Lift a cvxpy problem to a spec and its data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...linalg.matrices import Array, dense, is_dense
from ...spec.constraints import AtMost, written
from ...spec.model import Spec
from ...spec.term import Sum, Term
from ...spec.terms import GroupNorm, Huber, Norm2, NormInf, Quantile, SumSquares
from ..affine import Reader, Unreadable, stacked
from ..trees import Node, attributes, equal
from .auxiliaries import PresolvedModel, Values
from .constraints import LinearConstraints, declared, side_of
from .operators import compact, on, operator, tidy
from .pieces import Piece, PieceSum, degree
from .speed import FEW_COEFFICIENTS, is_faster, is_projection

if TYPE_CHECKING:
    from ...fit import Fit


class Lifted:
    """A model as `spec`, `A`, `b` and row `weights`. Its variables lie side by side in the coefficients.

    Raises Unreadable if it is no regression or, with `must_be_faster`, one that a sparse solver would solve sooner.
    `earlier` is the same model for other values of its parameters.
    """

    def __init__(self, model: PresolvedModel, read: Reader, must_be_faster: bool, earlier: Lifted | None) -> None:
        self._model = model
        self._widths = {key: variable.size for key, variable in model.variables.items()}
        self._pieces = [piece for piece in model.pieces if piece.weights.any() and piece.argument.blocks]
        self._data = _data_pieces(self._pieces)
        loss = _loss(self._data, self._widths)
        in_loss = set(self._data)
        others = [piece for piece in self._pieces if piece not in in_loss]

        self._linear = [each for each in model.constraints.values() if _is_linear(each)]
        curved = [each for each in model.constraints.values() if not _is_linear(each)]
        self._rows = [side_of(each, read) for each in self._linear]
        self._rows += [row for variable in model.variables.values() for row in declared(variable)]
        self._budget = _budget(curved, read) if curved else None

        limits = [row.affine for row in self._rows]
        arguments = [piece.argument for piece in others] + ([self._budget.piece.argument] if self._budget else [])
        elsewhere = {key for each in arguments + limits for key in each.blocks}
        if elsewhere - self._widths.keys() or (not others and is_projection(loss, limits)):
            raise Unreadable
        if must_be_faster and not is_faster(loss, others, limits, bool(self._budget), self._widths):
            raise Unreadable
        if must_be_faster and _is_small_control_problem(self._linear, self._widths):
            raise Unreadable

        self._intercept = _intercept(loss, model.variables, elsewhere)
        if self._intercept:
            del self._widths[self._intercept[0]]
        # With this k the widest block is −A itself, so the user's matrix is not copied.
        self._k = -loss.argument.blocks[max(self._widths, key=self._widths.__getitem__)].factor
        loss = loss.over(self._k)
        self._residual, self.b = loss.argument, loss.argument.offset
        self.weights = None if (loss.weights == loss.weights[0]).all() else loss.weights

        self._groups = _alike(others)
        self._penalties = [_penalty(_merged(group, self._widths), self._widths) for group in self._groups]
        kept = earlier._limits if earlier and earlier._limits.is_for(self._rows, self._widths) else None
        self._limits: LinearConstraints = kept or LinearConstraints(self._rows, self._widths)
        self.spec = self._spec(loss.term * loss.weights[0] if self.weights is None else loss.term)

    def _spec(self, loss: Term) -> Spec:
        constraints = list(self._limits.constraints)
        if self._budget:
            constraints.append(AtMost(_penalty(self._budget.piece, self._widths).term, self._budget.limit))
        terms = tuple(penalty.term for penalty in self._penalties)
        if len(terms) == 1:  # its factor is λ
            return Spec(loss, replace(terms[0], scale=1), terms[0].scale, constraints, intercept=bool(self._intercept))
        return Spec(loss, Sum(terms) if terms else None, 1.0, constraints, intercept=bool(self._intercept))

    @cached_property
    def A(self) -> Any:
        return (self._residual * -1).matrix(self._widths)

    def has_design_of(self, other: Lifted) -> bool:
        """Whether the two have the same A and weights."""
        is_alike = list(self._widths) == list(other._widths) and equal(self.weights, other.weights)
        return is_alike and self._residual.has_blocks_of(other._residual)

    def constraints_in(self, conflict: Collection[str]) -> tuple[int, ...]:
        """The ids of the problem's constraints that an InfeasibleError names. A variable's own limits have none."""
        found = [self._linear[place].id for place in self._limits.named_in(conflict) if place < len(self._linear)]
        if self._budget and written(self.spec.constraints[-1]) in conflict:
            found.append(self._budget.id)
        return tuple(found)

    @property
    def is_plainly_written(self) -> bool:
        """Whether it has no auxiliary variable and no budget, so that `values` and `duals` say all about a solution."""
        return not (self._model.steps or self._budget)

    def values(self, coef: Array, intercept: Any) -> Values:
        """The flat values of the regression's variables, by id. Many fits have a row each."""
        parts = np.split(coef.copy(), np.cumsum(list(self._widths.values())), axis=-1)
        values = dict(zip(self._widths, parts[:-1], strict=True))
        if self._intercept:
            key, entry = self._intercept
            values[key] = np.asarray(-intercept * self._k / entry)[..., None]
        return values

    def duals(self, multipliers: Sequence[Array]) -> Values:
        """Likewise the duals of the linear constraints, from the multipliers of the spec's."""
        found = self._limits.duals(multipliers[: len(self._limits.constraints)])
        return {constraint.id: dual for constraint, dual in zip(self._linear, found, strict=False)}

    def solution(self, fit: Fit) -> tuple[Values, Values]:
        """The flat values of the problem's variables and the duals of its constraints, by id."""
        values = self.values(fit.coef, fit.intercept)
        multipliers: Any = fit.multipliers
        _share(multipliers.loss / self._k, self._data)
        for group, penalty, multiplier in zip(self._groups, self._penalties, multipliers.penalties, strict=True):
            slope = np.zeros(sum(piece.argument.size for piece in group))
            slope[penalty.rows] = multiplier / penalty.factors
            _share(slope, group)
        duals = self.duals(multipliers.constraints)
        if self._budget:
            found = self._limits.duals(multipliers.constraints[:-1])
            # Stationarity times x. By Euler's theorem the budget's own gradient times x is its degree times its value.
            gradients = [(piece.argument, piece.slope) for piece in self._pieces]
            gradients += [(side, dual) for (side, _), dual in zip(self._rows, found, strict=True)]
            work = sum(own @ replace(each, offset=np.zeros(each.size)).at(values) for each, own in gradients)
            duals[self._budget.id] = np.array([max(-work, 0) / degree(self._budget.piece.term) / self._budget.limit])
        for step in self._model.steps:
            step(values, duals)
        return values, duals


def _data_pieces(pieces: list[Piece]) -> list[Piece]:
    """The pieces that make up the loss: those with a right-hand side, or else the first with a dense matrix."""
    found = [piece for piece in pieces if piece.argument.offset.any()]
    if not found:
        found = [piece for piece in pieces if any(is_dense(each.matrix) for each in piece.argument.blocks.values())][:1]
    if len(_alike(found)) != 1:
        raise Unreadable
    return found


def _loss(pieces: list[Piece], widths: Mapping[int, int]) -> Piece:
    """Those pieces as one. It must hold every variable, and be no sum of several norms."""
    if {key for piece in pieces for key in piece.argument.blocks} != widths.keys():
        raise Unreadable
    loss = _merged(pieces, widths)
    if loss.runs is not None and len(loss.runs) > 1:
        raise Unreadable
    return loss


def _is_linear(constraint: Node) -> bool:
    return all(arg.is_affine() for arg in constraint.args)


def _is_small_control_problem(linear: list[Node], widths: Mapping[int, int]) -> bool:
    """A parameter in an equation is a state. With so few variables, the general route's repeated solve is quicker."""
    equations = (each for each in linear if isinstance(each, cp.constraints.Equality))
    return sum(widths.values()) <= FEW_COEFFICIENTS and any(each.parameters() for each in equations)


def _alike(pieces: list[Piece]) -> list[list[Piece]]:
    """The pieces in groups that can each be one term."""
    groups: dict[Any, list[Piece]] = {}
    for piece in pieces:
        groups.setdefault(piece if isinstance(piece.term, NormInf) else piece.term, []).append(piece)
    return list(groups.values())


def _merged(pieces: Sequence[Piece], widths: Mapping[int, int]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    runs = None if pieces[0].runs is None else np.concatenate([piece.runs for piece in pieces])
    argument = stacked([piece.argument for piece in pieces], widths)
    return Piece(pieces[0].term, argument, np.concatenate([piece.weights for piece in pieces]), runs)


def _share(slope: Array, pieces: Sequence[Piece]) -> None:
    ends = np.cumsum([piece.argument.size for piece in pieces])
    for piece, own in zip(pieces, np.split(slope, ends[:-1]), strict=True):
        piece.slope = own


def _intercept(loss: Piece, variables: Mapping[int, Node], elsewhere: set[int]) -> tuple[int, float] | None:
    """A scalar variable that only shifts every residual alike: its id and its coefficient in the loss."""
    for key, variable in variables.items():
        if variable.size == 1 and len(variables) > 1 and key not in elsewhere and not attributes(variable):
            column = dense(loss.argument.matrix({key: 1}))[:, 0]
            if column[0] and (column == column[0]).all():
                return key, column[0]
    return None


class _Penalty(NamedTuple):
    """A piece as a spec's term. Its argument's `rows` are `factors` times the vector that the term looks at."""

    term: Term
    rows: Any
    factors: Any


def _penalty(piece: Piece, widths: Mapping[int, int]) -> _Penalty:
    matrix, term, w = tidy(piece.argument.matrix(widths)), piece.term, piece.weights
    counts = np.diff(matrix.indptr)
    # Whether each row scales one coefficient, and no two rows the same one.
    picks = counts.max() == 1 and len(np.unique(matrix.indices)) == matrix.nnz
    if piece.runs is not None and len(piece.runs) > 1:
        plain = (counts == 1).all() and (matrix.data == 1).all()
        groups = np.split(matrix.indices if plain else np.arange(len(counts)), np.cumsum(piece.runs)[:-1])
        found = GroupNorm([group.tolist() for group in groups], operator=None if plain else matrix)
        return _Penalty(_weighted(found, w), slice(None), 1.0)
    if not picks or isinstance(term, Huber | Quantile):
        named, k = operator(matrix)
        piece = piece.over(k)
        return _Penalty(_weighted(replace(piece.term, operator=named), piece.weights), slice(None), k)
    rows, sizes = np.flatnonzero(counts), abs(matrix.data)
    term = replace(term, on=on(matrix.indices, matrix.shape[1]))
    if piece.runs is None:
        term = _weighted(term, w[rows] * sizes ** (2 if isinstance(term, SumSquares) else 1))
    elif (sizes == sizes[0]).all():
        term *= w[0] * sizes[0]
    else:
        term = replace(term, weights=sizes ** (2 if isinstance(term, Norm2) else 1)) * w[0]
    return _Penalty(term, rows, matrix.data)


def _weighted(term: Term, weights: Array) -> Term:
    found = compact(weights)
    return term * found if isinstance(found, float) else replace(term, weights=found)


class _Budget(NamedTuple):
    """The constraint piece ≤ limit."""

    id: int
    piece: Piece
    limit: float


def _budget(curved: list[Node], read: Reader) -> _Budget:
    """Only one homogeneous budget is taken, since its dual can then be recovered from the other multipliers."""
    if len(curved) > 1 or not isinstance(curved[0], cp.constraints.Inequality) or curved[0].size > 1:
        raise Unreadable
    terms = PieceSum(curved[0].expr, np.ones(1), read)
    if terms.costs or len(_alike(terms.pieces)) != 1 or not -np.inf < terms.constant < 0:
        raise Unreadable
    piece = _merged(terms.pieces, {variable.id: variable.size for variable in curved[0].variables()})
    if isinstance(piece.term, Huber) or piece.argument.offset.any() or not piece.argument.blocks:
        raise Unreadable
    return _Budget(curved[0].id, piece, -terms.constant)
