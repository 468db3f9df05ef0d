"""The class of a problem, and the solvers that suit each class."""

from __future__ import annotations

import cvxpy as cp
from cvxpy import constraints as cones
from cvxpy.problems.problem_form import ProblemForm

from ...conic.backends import Backend, installed
from ...conic.cones import Semidefinite
from .program import Program

# The first cone that a problem has, in this order, names its class.
_CLASSES = {
    "SDP": {cones.PSD, cones.OpRelEntrConeQuad},
    "EXP": {cones.ExpCone},
    "POW": {cones.PowCone3D, cones.PowConeND},
    "SOCP": {cones.SOC, cones.RSOC, cones.RelEntrConeQuad},
}
# Each is tried in turn until an answer passes the check. A first-order solver comes first where it is usually faster.
_SOLVERS = {
    "LP": ("CLARABEL", "HIGHS"),
    "QP": ("OSQP", "CLARABEL", "HIGHS"),
    "SOCP": ("CLARABEL", "ECOS", "SCS"),
    "EXP": ("CLARABEL", "ECOS", "SCS"),
    "POW": ("CLARABEL", "SCS"),
    "SDP": ("CLARABEL", "SCS"),
    "MILP": ("HIGHS",),
}
_INTEGER_SOLVERS = ("GUROBI", "MOSEK", "CPLEX", "SCIP")
# Clarabel's work grows with the sixth power of a semidefinite matrix's order, and SCS's with the third. So SCS comes
# first past this many entries in the variables and matrix inequalities,
_SMALL_SDP = 300
# and Clarabel is no fallback past this many in one cone, whose square it would store.
_HUGE_CONE = 7500
# A model written in a loop takes longer to compile than to solve, so the solver that needs one run comes first.
_MANY_CONSTRAINTS = 50


def classify(problem: cp.Problem) -> str:
    """LP, QP, SOCP, SDP, EXP or POW, with MI in front if some variables are whole numbers."""
    form = ProblemForm(problem)
    own = form.cones(quad_obj=True)
    kind = next((kind for kind, marks in _CLASSES.items() if marks & own), "LP" if form.cones() == own else "QP")
    whole = problem.is_mixed_integer() or any(isinstance(each, cones.FiniteSet) for each in problem.constraints)
    return "MI" * whole + kind


def suited(problem: cp.Problem, kind: str) -> list[Backend]:
    """The installed solvers for this class, in the order to try them."""
    names = _SOLVERS.get(kind, _INTEGER_SOLVERS)
    if kind == "SDP":
        stated = [each for each in problem.constraints if isinstance(each, cones.PSD)]
        # An atom such as normNuc or log_det brings a cone of twice its argument's order.
        if sum(each.size for each in stated + problem.variables()) * (1 if stated else 4) > _SMALL_SDP:
            names = names[::-1]
    elif kind == "QP" and len(problem.constraints) >= _MANY_CONSTRAINTS:
        names = ("CLARABEL", "OSQP", "HIGHS")
    return [Backend(name) for name in names if name in installed()]


def outgrows_clarabel(program: Program) -> bool:
    return any(isinstance(each, Semidefinite) and each.sizes.max() > _HUGE_CONE for each in program.cones)
