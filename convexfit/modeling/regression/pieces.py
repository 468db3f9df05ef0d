"""Read a convex expression as a sum of known terms, each of an affine argument."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ...linalg.matrices import Array, dense
from ...spec.term import Term
from ...spec.terms import Huber, Norm1, Norm2, NormInf, Quantile, SumSquares
from .. import atoms
from ..affine import ROUNDING, Affine, Reader, Unreadable, constant, destinations, entries, linear_parts, pulled_back
from ..quadratics import is_norm2, is_square
from ..trees import Node

_KINKS_TRIED = 8  # a new kink is compared only with the latest few, so that a sum written in a loop takes linear time
_SPARSE_FILL = 0.1  # below this, a metric's dense factor would cost more than a sparse QP solver does


@dataclass(eq=False)
class Piece:
    """Σ weightsᵢ · term(run i of the argument), where `runs` gives the runs' lengths.

    A separable term has runs of one entry, and `runs` is None. Once the model is solved, `slope` is the piece's
    subgradient at its argument.
    """

    term: Term
    argument: Affine
    weights: Array
    runs: Array | None = None

    def __post_init__(self) -> None:
        if not ((self.weights >= 0) & (self.weights < np.inf)).all():
            raise Unreadable
        self.slope = np.zeros(self.argument.size)

    def at(self, values: Mapping[int, Array]) -> float:
        v = self.argument.at(values)
        if self.runs is None:
            return self.term.value(v, self.weights)
        runs = np.split(v, np.cumsum(self.runs)[:-1])
        return float(self.weights @ [self.term.value(run, np.ones(len(run))) for run in runs])

    def over(self, k: float) -> Piece:
        """The same function, written for the argument divided by k."""
        term = self.term
        if isinstance(term, Huber):
            term = Huber(term.delta / abs(k))
        elif isinstance(term, Quantile) and k < 0:
            term = Quantile(1 - term.tau)
        return Piece(term, self.argument / k, self.weights * abs(k) ** degree(term), self.runs)


def degree(term: Term) -> int:
    return 2 if isinstance(term, SumSquares | Huber) else 1


def norm_piece(term: Term, argument: Affine, weight: float) -> Piece:
    return Piece(term, argument, np.array([weight]), np.array([argument.size]))


@dataclass(frozen=True)
class Kink:
    """Σ max(upᵢ eᵢ, −downᵢ eᵢ) for the argument e: what abs, pos, neg and linear terms of one argument add up to."""

    argument: Affine
    up: Array
    down: Array

    def plus(self, other: Kink) -> Kink | None:
        if (k := other.argument.ratio(self.argument)) is None:
            return None
        up, down = (other.up, other.down) if k > 0 else (other.down, other.up)
        return Kink(self.argument, self.up + abs(k) * up, self.down + abs(k) * down)

    def piece(self) -> Piece:
        if np.array_equal(self.up, self.down):
            return Piece(Norm1(), self.argument, self.up)
        total = self.up + self.down
        tau = self.up.max() / total.max() if total.max() > 0 else 0
        if not 0 < tau < 1 or (abs(self.up - tau * total) > ROUNDING * total).any():
            raise Unreadable
        return Piece(Quantile(tau), self.argument, total)


class PieceSum:
    """weightsᵀ expression, as `pieces` + Σ `costs[id]`ᵀ variable + `constant`. Raises Unreadable if it is not that."""

    def __init__(self, expression: Node, weights: Array, read: Reader) -> None:
        self.pieces: list[Piece] = []
        self.costs: dict[int, Array] = {}
        self.constant = 0.0
        self._read = read
        self._kinks: list[Kink] = []
        self._linear: list[tuple[Affine, Array]] = []
        self._forms: list[tuple[Node, float]] = []
        self._collect(expression, weights)
        for argument, w in self._linear:
            if not self._absorbed(Kink(argument, w, -w)):
                self.constant += w @ argument.offset
                for key, (factor, matrix) in argument.blocks.items():
                    self.costs[key] = self.costs.get(key, 0) + factor * (w if matrix is None else matrix.T @ w)
        if not np.isfinite(self.constant):
            raise Unreadable
        self.costs = {key: cost for key, cost in self.costs.items() if cost.any()}
        self.pieces += [kink.piece() for kink in self._kinks]
        self.pieces += [self._quadratic_form(*form) for form in self._forms]

    def at(self, values: Mapping[int, Array]) -> float:
        linear = sum(cost @ values[key] for key, cost in self.costs.items())
        return sum(piece.at(values) for piece in self.pieces) + linear + self.constant

    def _collect(self, node: Node, w: Array) -> None:
        if node.is_constant() or isinstance(node, cp.Variable) or (node.size > 1 and node.is_affine()):
            self._linear.append((self._read(node), w))
        elif type(node) in atoms.LINEAR_ATOMS:
            parts = linear_parts(node)
            if isinstance(node, atoms.AddExpression) and node.size > 1:
                # cvxpy flattens |r| + r to |r| + Ax − b. Put r together again.
                if flat := [self._read(arg) for arg in node.args if arg.is_affine()]:
                    self._linear.append((reduce(Affine.__add__, flat), w))
                parts = [(operator, arg) for operator, arg in parts if not arg.is_affine()]
            for operator, arg in parts:
                self._collect(arg, pulled_back(operator, w))
        elif (w < 0).any() != isinstance(node, atoms.Minimum) and w.any():
            raise Unreadable  # it is not convex: only a minimum takes negative weights, and it needs them
        elif type(node) is atoms.Max and node.args[0].size == node.size:
            self._collect(node.args[0], w)
        elif type(node) is atoms.QuadForm:
            self._forms.append((node, w[0]))
        elif isinstance(found := self._atom(node, w), Piece):
            self.pieces.append(found)
        elif not self._absorbed(found):
            self._kinks.append(found)

    def _absorbed(self, kink: Kink) -> bool:
        for place in reversed(range(len(self._kinks))[-_KINKS_TRIED:]):
            if (both := self._kinks[place].plus(kink)) is not None:
                self._kinks[place] = both
                return True
        return False

    def _atom(self, node: Node, w: Array) -> Piece | Kink:
        kind, arg = type(node), node.args[0]  # a subclass may be another function
        if kind in (atoms.Abs, atoms.Norm1):
            w = w if kind is atoms.Abs else w[destinations(node)]
            return Kink(self._unsigned(arg), w, w)
        if kind in (atoms.Maximum, atoms.Minimum):
            return self._hinge(node, w)
        if is_square(node):
            return Piece(SumSquares(), self._unsigned(arg), w)
        if kind is atoms.QuadOverLin and node.args[1].is_constant() and entries(node.args[1])[0] > 0:
            return Piece(SumSquares(), self._unsigned(arg), w[destinations(node)] / entries(node.args[1])[0])
        if kind is atoms.Huber and 0 < entries(node.M)[0] < np.inf:
            return Piece(Huber(entries(node.M)[0]), self._unsigned(arg), w)
        if is_norm2(node):
            if node.size == 1:
                return norm_piece(Norm2(), self._unsigned(arg), w[0])
            by_run = sp.eye_array(arg.size, format="csr")[np.argsort(destinations(node), kind="stable")]
            return Piece(Norm2(), self._unsigned(arg).mapped(by_run), w, np.full(node.size, arg.size // node.size))
        if kind is atoms.NormInf and node.size == 1:
            return norm_piece(NormInf(), self._unsigned(arg), w[0])
        if kind is atoms.Max and node.size == 1:
            return norm_piece(NormInf(), self._magnitudes(arg), w[0])
        raise Unreadable

    def _hinge(self, node: Node, w: Array) -> Kink:
        """w · max(e, k e), and likewise a minimum with w ≤ 0."""
        if len(node.args) != 2 or any(arg.size != node.size and not arg.is_constant() for arg in node.args):
            raise Unreadable
        one, other = sorted(map(self._read, node.args), key=lambda side: not side.blocks)
        k = other.ratio(one) if other.blocks or other.offset.any() else 0.0
        if k is None or not one.blocks or (w.min() < 0 < w.max()):
            raise Unreadable
        return Kink(one, np.maximum(w, k * w), -np.minimum(w, k * w))

    def _unsigned(self, node: Node) -> Affine:
        """An affine e with |e| = |node|, entry by entry."""
        return self._read(node) if node.is_affine() else self._magnitudes(node)

    def _magnitudes(self, node: Node) -> Affine:
        """An affine e with |e| = node, entry by entry."""
        if type(node) in (atoms.Abs, atoms.Norm1, atoms.NormInf) and node.size == node.args[0].size:
            return self._unsigned(node.args[0])
        if type(node) in atoms.LINEAR_ATOMS:
            [(factors, arg), *others] = linear_parts(node)
            if not others and factors.ndim == 1 and (factors >= 0).all():
                return self._magnitudes(arg).scaled(factors)
        raise Unreadable

    def _quadratic_form(self, node: Node, w: float) -> Piece:
        """rᵀ W r = ‖R r‖² for W = RᵀR."""
        argument = self._read(node.args[0])
        if not node.args[1].is_constant() or argument.blocks.keys() & self.costs.keys():
            raise Unreadable
        metric = constant(node.args[1])
        diagonal = metric.diagonal()
        if (metric != 0).sum() == np.count_nonzero(diagonal):
            return Piece(SumSquares(), argument, w * diagonal)
        if sp.issparse(metric) and metric.nnz < _SPARSE_FILL * len(diagonal) ** 2:
            raise Unreadable
        try:
            root = scipy.linalg.cholesky(dense(metric + metric.T) / 2)
        except ValueError:
            raise Unreadable from None
        return Piece(SumSquares(), argument.mapped(root), np.full(len(root), w))
