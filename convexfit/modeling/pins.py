"""Parts of variables, such as `x[:, 0]`, as parameters of `optimizer`.

The variable stays, and a constraint pins those entries to a parameter. So it is for a whole variable that cannot be
replaced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import cvxpy as cp
import numpy as np

from ..linalg.matrices import Array
from .atoms import MOVERS
from .formulas import is_nonlinear
from .trees import Node, all_nodes, is_closed, nodes, rebuilt, rebuilt_problem, same, value_at
from .variables import Alias

# An attribute and not a class, because cvxpy compiles a constraint only if it knows its exact class.
_MARK = "is_pin"
_FREE = -1  # the place of an entry that is not pinned


def is_selection(node: Node) -> bool:
    """Whether an expression only picks and arranges entries of variables."""
    return isinstance(node, cp.Expression) and all(
        type(each) in MOVERS or isinstance(each, cp.Variable | Alias) for each in nodes([node])
    )


def enclosed_variables(problem: cp.Problem) -> set[int]:
    """The ids of the variables inside an indicator, a perspective or a partial optimisation."""
    closed = filter(is_closed, all_nodes(problem))
    return {node.id for node in nodes(closed) if isinstance(node, cp.Variable)}


def pin(selection: Node, parameter: cp.Parameter) -> cp.Constraint:
    constraint = selection == parameter
    setattr(constraint, _MARK, True)
    return constraint


def pins_among(constraints: Iterable[cp.Constraint]) -> list[cp.Constraint]:
    return [constraint for constraint in constraints if hasattr(constraint, _MARK)]


def _numbered(selections: Iterable[Node]) -> dict[int, Array]:
    """A different number for each entry of their variables, by id. A selection's value there shows what it picks."""
    numbers, count = {}, 0
    for variable in (variable for each in selections for variable in each.variables()):
        if variable.id not in numbers:
            numbers[variable.id] = count + np.arange(variable.size)
            count += variable.size
    return numbers


def overlap(selections: list[Node]) -> bool:
    """Whether any entry is picked twice."""
    numbers = _numbered(selections)
    picked = [number for each in selections for number in value_at(each, numbers)]
    return len(set(picked)) < len(picked)


def with_pinned_formulas(problem: cp.Problem, pins: list[cp.Constraint]) -> cp.Problem:
    """The problem with parameters for pinned entries in each function of them alone, such as `x[0]**3`."""
    replaced = _substitution(pins)
    pinned = {variable.id for each in pins for variable in each.variables()}

    def in_parameters(node: Node) -> Node:
        if not is_nonlinear(node) or any(variable.id not in pinned for variable in node.variables()):
            return node
        formula = rebuilt(node, replaced)
        return node if formula.variables() else formula

    return rebuilt_problem(problem, in_parameters)


def with_pinned_values(problem: cp.Problem, pins: list[cp.Constraint]) -> cp.Problem:
    """The problem with parameters for pinned entries wherever it is not convex in them, as in `x[0] * y`."""
    replaced = _substitution(pins)
    done: dict[int, Node] = {}
    parts = [problem.objective, *problem.constraints]
    objective, *constraints = (part if part.is_dcp() else rebuilt(part, replaced, done) for part in parts)
    return cp.Problem(objective, constraints)


def _substitution(pins: list[cp.Constraint]) -> Callable[[Node], Node]:
    """A change that turns a selection of pinned entries into one of their parameters."""
    selections, parameters = zip(*(each.args for each in pins), strict=True)
    numbers = _numbered(selections)
    values = cp.hstack([cp.vec(parameter, order="F") for parameter in parameters])
    # For each numbered entry, its place in `values`.
    places = np.full(sum(map(len, numbers.values())), _FREE)
    places[np.concatenate([value_at(each, numbers) for each in selections]).astype(int)] = np.arange(values.size)

    def replaced(node: Node) -> Node:
        if not is_selection(node) or any(variable.id not in numbers for variable in node.variables()):
            return node
        picked = places[value_at(node, numbers).astype(int)]
        if _FREE in picked:
            return node
        for selection, parameter in zip(selections, parameters, strict=True):
            if same(selection, node):
                return parameter
        return cp.reshape(values[picked], node.shape, order="F")

    return replaced
