"""A model as it is written, evaluated at a point."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, SOC, Equality, Inequality, NonNeg, NonPos, Zero

from ...linalg.matrices import Array, dense
from ...modeling.trees import sense, written
from ..judgement import Breach
from .entries import Entries

EQUALITIES = Equality, Zero
ENTRYWISE = *EQUALITIES, Inequality, NonPos, NonNeg


class Rows(NamedTuple):
    """One constraint. `sides` gives what it compares with 0, and `excess` how far each row is from holding.

    A cone is one row with many sides. `shape` is that of the rows. `source` is the constraint's id, if it has one.
    """

    label: Callable[[], str]
    shape: tuple[int, ...]
    sides: Callable[[], Array]
    excess: Callable[[], Array]
    source: int | None = None

    def breach(self, excess: Array) -> Breach:
        """The worst of the rows."""
        worst = int(np.argmax(excess))
        place = f", at {[int(i) for i in np.unravel_index(worst, self.shape)]}" if len(excess) > 1 else ""
        return Breach(self.label() + place, float(excess[worst]))


class WrittenModel:
    """A posed problem at any point of its `entries`. Each method leaves that point in the variables."""

    def __init__(self, posed: cp.Problem, entries: Entries, own: list[cp.Constraint]) -> None:
        """The constraints are named as they stand in `own`."""
        self.posed, self._entries, self._own = posed, entries, own
        self.symmetrised = entries.symmetrised

    @cached_property
    def rows(self) -> list[Rows]:
        return _rows_of(self.posed, {each.id: each for each in self._own})

    def objective(self, z: Array) -> float:
        """With the sign that makes it one to minimise."""
        self._entries.assign(z)
        return sense(self.posed) * float(value_of(self.posed.objective.expr).real.item())

    def sides(self, z: Array) -> Array:
        self._entries.assign(z)
        return np.concatenate([np.zeros(0), *(each.sides() for each in self.rows)])

    def excesses(self, z: Array) -> list[Array]:
        self._entries.assign(z)
        return [each.excess() for each in self.rows]

    def by_constraint(self, values: Array, z: Array) -> list[tuple[Rows, Array]]:
        """Split up a value for each of the sides at z."""
        self._entries.assign(z)
        ends = np.cumsum([len(rows.sides()) for rows in self.rows], dtype=int)
        return list(zip(self.rows, np.split(values, ends), strict=False))


def value_of(expression: Any) -> Array:
    try:
        return np.resize(dense(expression.value), expression.shape)
    except ValueError:  # some atoms refuse a matrix that is not symmetric, or not finite
        return np.full(expression.shape, np.nan)


def _rows_of(problem: cp.Problem, labels: dict[int, cp.Constraint]) -> list[Rows]:
    """What is written, what the variables declare, and the atoms' domains."""
    found = [_of_constraint(each, partial(written, labels.get(each.id, each))) for each in problem.constraints]
    found += [rows for variable in problem.variables() for rows in _declared(variable)]
    parts = [problem.objective.expr, *(arg for each in problem.constraints for arg in each.args)]
    seen: set[int] = set()
    for domain in (each for part in parts for each in _domains(part, seen)):
        found.append(_of_constraint(domain, partial(_domain_label, domain)))
    return found


def _domain_label(domain: cp.Constraint) -> str:
    return f"{written(domain)} (a function's domain)"


def _domains(node: Any, seen: set[int]) -> Iterator[cp.Constraint]:
    if id(node) not in seen and node.args and not node.is_constant():
        seen.add(id(node))
        yield from node._domain() if hasattr(node, "_domain") else ()
        for arg in node.args:
            yield from _domains(arg, seen) if isinstance(arg, cp.Expression) else ()


def _declared(variable: cp.Variable) -> Iterator[Rows]:
    for domain in variable.domain:
        yield _of_constraint(domain, partial(written, domain))

    def value() -> Array:
        return _flat(variable)

    def rule(noun: str, nearest: Callable[[Array], Array]) -> Rows:
        def excess() -> Array:
            given = value().reshape(variable.shape)
            return abs(given - nearest(given)).ravel()

        return Rows(lambda: f"{variable.name()} is {noun}", variable.shape, value, excess)

    attributes = variable.attributes
    if any(attributes[name] for name in ("symmetric", "hermitian", "PSD", "NSD")):
        yield rule("symmetric", lambda given: np.swapaxes(given, -1, -2).conj())
    if attributes["diag"]:
        yield rule("diagonal", lambda given: np.diag(np.diag(given)))
    if variable.sparse_idx is not None:
        yield rule("sparse", lambda given: given * _marks(variable, variable.sparse_idx))
    if attributes["integer"]:
        yield rule("whole", lambda given: np.where(_marks(variable, variable.integer_idx), given.round(), given))
    if attributes["boolean"]:
        yield rule("0 or 1", lambda given: np.where(_marks(variable, variable.boolean_idx), given > 0.5, given))


def _marks(variable: cp.Variable, places: Any) -> Array:
    marks = np.zeros(variable.shape or 1, bool)
    marks[tuple(places)] = True
    return marks.reshape(variable.shape)


def _flat(expression: Any) -> Array:
    return value_of(expression).ravel()


def _of_constraint(constraint: Any, label: Callable[[], str]) -> Rows:
    if isinstance(constraint, ENTRYWISE):
        sides = partial(_flat, constraint.expr)
        return Rows(label, constraint.shape, sides, lambda: _beyond(constraint, sides()), constraint.id)

    def all_sides() -> Array:
        return np.concatenate([_flat(arg) for arg in constraint.args])

    def excess() -> Array:
        return np.array([outside(constraint, [value_of(arg) for arg in constraint.args])])

    return Rows(label, (), all_sides, excess, constraint.id)


def _beyond(constraint: cp.Constraint, sides: Array) -> Array:
    if isinstance(constraint, EQUALITIES):
        return abs(sides)
    return -sides.real if isinstance(constraint, NonNeg) else sides.real


def outside(cone: Any, parts: list[Array]) -> float:
    """About how far a point is outside the cone of a constraint. `parts` are the values of its arguments."""
    if not all(np.isfinite(part).all() for part in parts):
        return np.nan
    if isinstance(cone, PSD):
        return float(-np.linalg.eigvalsh((parts[0] + np.swapaxes(parts[0], -1, -2).conj()) / 2).min())
    if isinstance(cone, SOC):
        return float(np.max(np.linalg.norm(np.atleast_1d(parts[1]), axis=cone.axis) - parts[0]))
    return float(np.max(cone.copy([cp.Constant(part) for part in parts]).residual))
