"""Rule a model out from its expression trees alone, before any matrix is read. No parameter's value plays a part."""

from __future__ import annotations

import cvxpy as cp
import scipy.sparse as sp
from cvxpy.constraints import SOC

from .. import atoms
from ..trees import Node, attributes, nodes
from .auxiliaries import LINEAR, SIGNS
from .speed import FEW_COEFFICIENTS, LONG_SIGNAL

# Each separately written variable or constraint costs as much to read as a sparse solver spends on so many numbers.
_MANY_PARTS = 32
_NUMBERS_PER_PART = 200
# Each place that holds a parameter is read again on every call, while the general route only multiplies by a matrix.
_MANY_PLACES = 4
_NUMBERS_PER_PLACE = 2000
# A design with fewer numbers than this for each coefficient, its target included, is structure and not data.
_NUMBERS_PER_COEFFICIENT = 2
_KNOWN = atoms.LINEAR_ATOMS | atoms.CURVED_ATOMS


def may_be_regression(problem: cp.Problem, must_be_faster: bool) -> bool:
    """False if it is surely no regression or, with `must_be_faster`, surely one for a sparse solver."""
    variables, constraints = problem.variables(), problem.constraints
    if any(type(each) not in (*LINEAR, SOC) for each in constraints):
        return False
    if any(attributes(each) - {*SIGNS, "bounds"} for each in variables):
        return False
    numbers, longest_probed, has_curve = 0, 0, False
    for node in nodes([problem.objective.expr, *constraints]):
        if isinstance(node, cp.Constant):
            numbers += node.value.nnz if sp.issparse(node.value) else node.size
        elif isinstance(node, cp.Parameter):
            numbers += node.size
        elif isinstance(node, cp.Variable | cp.Constraint):
            continue
        elif type(node) in atoms.OTHER_LINEAR and not node.is_constant():
            longest_probed = max(longest_probed, node.size)
        elif type(node) not in _KNOWN and not node.is_constant():
            return False
        has_curve = has_curve or type(node) in atoms.CURVED_ATOMS
    if not has_curve and len(variables) < 2:  # a linear program needs bound variables to spell a loss
        return False
    # Reading a long cumsum or convolution costs more than cvxpy's whole solve, which keeps it sparse.
    return not must_be_faster or (longest_probed <= FEW_COEFFICIENTS and _has_enough_data(problem, numbers))


def _has_enough_data(problem: cp.Problem, numbers: int) -> bool:
    """Whether so many written numbers can repay the reading of this model."""
    parts = len(problem.variables()) + len(problem.constraints)
    if parts > _MANY_PARTS and numbers < _NUMBERS_PER_PART * parts:
        return False
    places = _places_of_parameters(problem)
    if places > _MANY_PLACES and numbers < _NUMBERS_PER_PLACE * places:
        return False
    n = _fewest_coefficients(problem)
    return n <= FEW_COEFFICIENTS or numbers >= n * (1 if n >= LONG_SIGNAL else _NUMBERS_PER_COEFFICIENT)


def _places_of_parameters(problem: cp.Problem) -> int:
    """The constraints that hold a parameter, and the objective's terms that hold more than a scalar such as λ."""
    if not problem.parameters():
        return 0
    objective = problem.objective.expr
    terms: list[Node] = objective.args if isinstance(objective, atoms.AddExpression) else [objective]
    in_terms = sum(any(parameter.size > 1 for parameter in term.parameters()) for term in terms)
    return in_terms + sum(bool(constraint.parameters()) for constraint in problem.constraints)


def _fewest_coefficients(problem: cp.Problem) -> int:
    """An auxiliary variable is a scalar, or is tied to another variable by a constraint of its own size."""
    sizes = {each.id: each.size for each in problem.variables() if each.size > 1}
    for constraint in problem.constraints:
        if len(held := constraint.variables()) > 1:
            for variable in held:
                if variable.size == constraint.size:
                    sizes.pop(variable.id, None)
    return sum(sizes.values())
