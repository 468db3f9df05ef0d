"""The verbs that make constraints, and that read a solution."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import PSD, SOC, Equality, Inequality, NonNeg, NonPos, Zero

from ..data.alignment import check_order
from ..display import Grid, Shown
from ..errors import SpecError
from ..linalg.matrices import dense
from ..spec.arguments import Array, brief, numbers
from .ambiguities import refuse_ambiguities
from .symmetry import is_real
from .trees import Node, nodes, reading, rebuilt, written


def between(lower: Any, middle: Any, upper: Any) -> list[cp.Constraint]:
    """lower ≤ middle ≤ upper, entry by entry, as a list. A limit that is None or infinite is left out."""
    if middle is None or not any(isinstance(part, cp.Expression) for part in (lower, middle, upper)):
        raise SpecError(f"between(lower, middle, upper) needs a cvxpy expression; got {brief((lower, middle, upper))}.")
    check_order({"lower": lower, "middle": middle, "upper": upper})
    for part in (lower, middle, upper):
        if isinstance(part, cp.Expression) and part.is_complex():
            raise SpecError(
                f"between compares real numbers, entry by entry; got the complex {written(part)}. "
                "For a semidefinite constraint write A >> B. Otherwise take cp.real, cp.imag or cp.abs."
            )
    middle = middle if isinstance(middle, cp.Expression) else cp.Constant(numbers(middle, "between's middle"))
    found = []
    for side, limit, none in (("lower", lower, -np.inf), ("upper", upper, np.inf)):
        if not (isinstance(limit, cp.Expression) or sp.issparse(limit)):
            limit = numbers(none if limit is None else limit, f"between's {side} limit")
            if (limit == none).all():
                continue
        try:
            np.broadcast_shapes(limit.shape, middle.shape)
        except ValueError:
            raise SpecError(
                f"between's {side} limit has shape {limit.shape}, but the middle has shape {middle.shape}. "
                "Give one number, or one for each entry."
            ) from None
        found.append(middle >= limit if side == "lower" else middle <= limit)
    return found


def flattened(given: Any) -> list[cp.Constraint]:
    """The constraints in a problem, or in lists nested to any depth."""
    if isinstance(given, cp.Constraint):
        return [given]
    if isinstance(given, cp.Problem):
        return given.constraints
    if isinstance(given, bool | np.bool_):  # what a comparison of plain numbers leaves
        return [cp.Constant(0 if given else 2) <= 1]
    if isinstance(given, np.ndarray) and given.dtype == object:
        return flattened(given.tolist())
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | np.ndarray | cp.Expression):
        return [constraint for each in given for constraint in flattened(each)]
    if given is None:
        return []
    expected = "Expected constraints, such as [x >= 0]"
    if isinstance(given, cp.Expression | cp.Minimize | cp.Maximize):
        raise SpecError(f"{expected}; got {written(given)}. The constraints come first, as in optimize([], objective).")
    raise SpecError(f"{expected}; got {brief(given)}.")


def _numeric(found: Any, shape: tuple[int, ...]) -> Any:
    array = np.full(shape, np.nan) if found is None else dense(found) * 1.0
    array = array.reshape(shape) if array.size == prod(shape) else array
    return array if array.ndim else array.item()


def value(expression: Any) -> Any:
    """An expression's value at the last solution: a float or an array, NaN where there is none. A list gives a list."""
    if isinstance(expression, list | tuple):
        return [value(each) for each in expression]
    if isinstance(expression, cp.Problem):
        return _numeric(expression.value, ())
    if isinstance(expression, cp.Minimize | cp.Maximize):
        return value(expression.expr)
    if isinstance(expression, cp.Constraint):
        raise SpecError(f"value takes an expression; got the constraint {written(expression)}. Use check or dual.")
    if not isinstance(expression, cp.Expression):
        return _numeric(numbers(expression, "value's argument"), np.shape(expression))
    refuse_ambiguities(list(nodes([expression])))
    return evaluated(expression)


def evaluated(expression: cp.Expression) -> Any:
    """The value of an expression that is known to mean what it says."""
    if isinstance(expression, cp.Variable) and expression.sparse_idx is None:
        return _numeric(expression.value, expression.shape)
    parameters = expression.parameters()
    leaves = parameters + expression.variables()
    with reading(leaves):
        if any(parameter.value is None for parameter in parameters):
            return _numeric(None, expression.shape)
        is_sparse = any(leaf.attributes["diag"] and sp.issparse(leaf.value) for leaf in leaves)
        found = (rebuilt(expression, _densified) if is_sparse else expression).value
    if np.iscomplexobj(found) and (expression.is_real() or is_real(expression)):
        found = found.real
    return _numeric(found, expression.shape)


def _densified(node: Node) -> Node:
    """cvxpy cannot index the sparse value that it gives a diagonal matrix."""
    if isinstance(node, cp.Variable | cp.Parameter) and node.attributes["diag"] and node.value is not None:
        return cp.Constant(dense(node.value))
    return node


def dual(constraint: Any) -> Any:
    """A constraint's multiplier, with cvxpy's signs; NaN where there is none. A list gives a list."""
    if isinstance(constraint, list | tuple):
        return [dual(each) for each in constraint]
    if not isinstance(constraint, cp.Constraint):
        raise SpecError(f"dual takes a constraint that was given to optimize; got {brief(constraint)}.")
    parts = [_numeric(part.value, part.shape) for part in constraint.dual_variables]
    return parts[0] if len(parts) == 1 else parts


class Slack(NamedTuple):
    """How much room a constraint has left, and how far its multiplier is inside the dual cone."""

    constraint: cp.Constraint
    kind: str
    slack: float
    dual_slack: float


@dataclass(frozen=True, repr=False)
class Slacks(Shown):
    """A row for each constraint. As an array it is the slacks, which are negative where violated."""

    rows: tuple[Slack, ...]

    @property
    def slacks(self) -> Array:
        return np.array([row.slack for row in self.rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.slacks, dtype)

    def __iter__(self) -> Iterator[Slack]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> Slack:
        return self.rows[position]

    def report(self) -> list[str | Grid]:
        rows = [(place, written(row.constraint), *row[1:]) for place, row in enumerate(self.rows)]
        return [Grid(rows, ("#", "constraint", "kind", "slack", "dual slack")) if rows else "No constraints."]


def check(constraints: Any) -> Slacks:
    """The signed slack of each constraint at the current values: negative when violated, NaN when there are none."""
    found = flattened(constraints)
    refuse_ambiguities(list(nodes(found)))
    return Slacks(tuple(map(_slack, found)))


def _slack(constraint: cp.Constraint) -> Slack:
    multiplier = dual(constraint)
    if isinstance(constraint, Equality | Zero):
        dual_slack = _least(np.abs(multiplier) * 0)  # any multiplier will do, but NaN stays
        return Slack(constraint, "equality", _least(-np.abs(evaluated(constraint.expr))), dual_slack)
    if isinstance(constraint, Inequality | NonPos | NonNeg):
        room = evaluated(constraint.expr) * (1 if isinstance(constraint, NonNeg) else -1)
        return Slack(constraint, "inequality", _least(room), _least(multiplier))
    if isinstance(constraint, PSD):
        return Slack(constraint, "semidefinite", *map(_least_eigenvalue, (evaluated(constraint.expr), multiplier)))
    if isinstance(constraint, SOC):
        pairs = (map(evaluated, constraint.args), multiplier)
        rooms = (_least(t - np.linalg.norm(np.atleast_1d(x), axis=constraint.axis)) for t, x in pairs)
        return Slack(constraint, "second-order cone", *rooms)
    known = not any(np.isnan(part).any() for part in map(evaluated, constraint.args))
    return Slack(constraint, type(constraint).__name__, 0.0 - constraint.violation() if known else np.nan, np.nan)


def _least(values: Any) -> float:
    return float(np.min(values, initial=np.inf)) + 0.0


def _least_eigenvalue(matrix: Array) -> float:
    if not np.isfinite(matrix).all():
        return np.nan
    return _least(np.linalg.eigvalsh((matrix + matrix.conj().swapaxes(-1, -2)) / 2))
