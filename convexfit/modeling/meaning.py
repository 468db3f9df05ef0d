"""A model as its writer meant it, in terms that cvxpy reads the same way."""

from __future__ import annotations

import cvxpy as cp

from .expansion import multiplied_out
from .formulas import Formulas
from .pins import pins_among, with_pinned_formulas, with_pinned_values
from .powers import refuse_hidden_domains, with_even_powers
from .quadratics import with_squares
from .trees import Node, all_nodes, rebuilt_problem
from .variables import Alias


def as_meant(problem: cp.Problem, formulas: Formulas) -> cp.Problem:
    """The problem with its variables and its constraints' ids unchanged. Raises if a power hides a domain.

    `formulas` receives the functions of parameters, and must be refreshed before each solve.
    """
    pins = pins_among(problem.constraints)
    if any(isinstance(node, Alias) for node in all_nodes(problem)):
        problem = rebuilt_problem(problem, _without_alias)
    if pins:
        problem = with_pinned_formulas(problem, pins)
    folded = formulas.folded(problem)
    everything = all_nodes(folded)
    refuse_hidden_domains(folded.constraints, everything)
    problem = with_even_powers(folded, everything)
    problem = with_squares(problem, everything)
    if pins and not problem.is_dcp():
        problem = with_pinned_values(problem, pins)
    # Those steps may have made new formulas, such as the t² in ‖t·r‖².
    return problem if problem is folded else formulas.folded(problem)


def at_current_values(problem: cp.Problem) -> cp.Problem:
    """A problem that is convex only for these values of its parameters, or once multiplied out, in cvxpy's terms."""
    formulas = Formulas()
    problem = as_meant(rebuilt_problem(problem, _as_constant), formulas)
    formulas.refresh(problem)
    return multiplied_out(problem)


def _as_constant(node: Node) -> Node:
    return cp.Constant(node.value) if isinstance(node, cp.Parameter) else node


def _without_alias(node: Node) -> Node:
    return node.args[0] if isinstance(node, Alias) else node
