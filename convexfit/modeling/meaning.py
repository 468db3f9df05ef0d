"""A model as its writer meant it, in terms that cvxpy reads the same way."""

from __future__ import annotations

import cvxpy as cp

from .ambiguities import refuse_ambiguities
from .pins import pins_among, with_pinned_values
from .powers import refuse_hidden_domains, with_even_powers
from .quadratics import with_squares
from .screening import refuse_broadcasts
from .trees import Node, nodes, rebuilt_problem
from .variables import Alias


def as_meant(problem: cp.Problem) -> cp.Problem:
    """The problem with its variables and its constraints' ids unchanged. Raises if a line is ambiguous."""
    everything = list(nodes([problem.objective, *problem.constraints]))
    refuse_broadcasts(everything)
    refuse_ambiguities(everything)
    pins = pins_among(problem.constraints)
    refuse_hidden_domains(problem.constraints, everything)
    if any(isinstance(node, Alias) for node in everything):
        problem = rebuilt_problem(problem, _without_alias)
    problem = with_even_powers(problem, everything)
    problem = with_squares(problem, everything)
    return with_pinned_values(problem, pins) if pins and not problem.is_dcp() else problem


def _without_alias(node: Node) -> Node:
    return node.args[0] if isinstance(node, Alias) else node
