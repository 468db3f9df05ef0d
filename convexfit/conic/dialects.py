"""Each of cvxpy's solvers' own names for its options."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_MOST_ITERATIONS = 100_000  # of HiGHS's QP solver, and of ECOS's branch and bound (empirical)
_INTEGER_TOLERANCE = 1e-9  # far below the solvers' defaults, which a large coefficient turns into a real violation
_ECOS_SIGINT, _SCS_SIGINT = -4, -5  # their exit codes after Ctrl-C


class Dialect(NamedTuple):
    """One solver's names for its options."""

    tolerances: tuple[str, ...] = ()
    finest: float = 0.0  # the tightest tolerance worth asking for, by experience
    admitted: tuple[float, float] = (0.0, math.inf)  # it refuses a tolerance outside this range
    time_limit: str | None = None
    iteration_limit: str = ""  # of a first-order solver, or of one that has no clock
    default_iterations: int = 0  # of a solver that has no clock, and is held to a time limit by its iterations
    was_interrupted: Callable[[Any], bool] | None = None  # tells from the raw result that it swallowed a Ctrl-C
    accurate_options: dict[str, Any] | None = None  # further options for an accurate solve
    gaps: tuple[str, ...] | None = None  # the relative gap of a search over integers; () if it is 0, None if unknown
    integer_options: dict[str, Any] | None = None  # further options for that search
    nested_under: str | None = None  # the keyword under which cvxpy wants all the options
    cvxpy_keywords: tuple[str, ...] = ()  # options of cvxpy's own interface, which stay outside that keyword
    old_names: Mapping[str, str] = {}  # an option under its old name overrides the one that cvxpy sets under the new
    iterations: Callable[[Any], int] | None = None  # counts them in the raw result, where cvxpy's count is wrong


def _ecos_interrupted(raw: Any) -> bool:
    # After Ctrl-C, ECOS often reports "close to optimal" or "close to infeasible". Its own flag tells the truth.
    read_flag = getattr(ctypes.CDLL(sys.modules["_ecos"].__file__), "check_ctrlc", None)
    return raw["info"]["exitFlag"] == _ECOS_SIGINT or (read_flag is not None and bool(read_flag()))


def _highs_iterations(raw: Any) -> int:
    # After a search over integers, the count of each unused method is −1, and cvxpy adds those in.
    methods = "simplex", "ipm", "crossover", "pdlp", "qp"
    return sum(max(getattr(raw["info"], f"{method}_iteration_count", 0), 0) for method in methods)


_HIGHS = Dialect(
    ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
    finest=1e-10,
    admitted=(1e-10, math.inf),
    time_limit="time_limit",
    gaps=("mip_rel_gap",),
    integer_options={"mip_abs_gap": 0.0, "mip_feasibility_tolerance": _INTEGER_TOLERANCE},
)
DIALECTS = {
    "CLARABEL": Dialect(("tol_gap_abs", "tol_gap_rel", "tol_feas"), finest=1e-13, time_limit="time_limit"),
    "ECOS": Dialect(
        ("abstol", "reltol", "feastol"),
        finest=1e-12,
        iteration_limit="max_iters",
        default_iterations=100,
        was_interrupted=_ecos_interrupted,
    ),
    "SCS": Dialect(
        ("eps_abs", "eps_rel"),
        finest=1e-9,
        time_limit="time_limit_secs",
        iteration_limit="max_iters",
        was_interrupted=lambda raw: raw["info"]["status_val"] == _SCS_SIGINT,
    ),
    "OSQP": Dialect(
        ("eps_abs", "eps_rel"),
        finest=1e-9,
        time_limit="time_limit",
        iteration_limit="max_iter",
        was_interrupted=lambda raw: raw.info.status == "interrupted",
        old_names={"polish": "polishing"},
    ),
    "HIGHS": _HIGHS._replace(accurate_options={"qp_iteration_limit": _MOST_ITERATIONS}, iterations=_highs_iterations),
    "SCIPY": _HIGHS._replace(nested_under="scipy_options"),
    "ECOS_BB": Dialect(gaps=("mi_rel_eps", "mi_abs_eps"), integer_options={"mi_max_iters": _MOST_ITERATIONS}),
    "GUROBI": Dialect(
        ("FeasibilityTol", "OptimalityTol", "BarConvTol", "BarQCPConvTol"),
        finest=1e-9,
        admitted=(1e-9, 1e-2),
        time_limit="TimeLimit",
        gaps=("MIPGap",),
        integer_options={"MIPGapAbs": 0.0, "IntFeasTol": _INTEGER_TOLERANCE},
    ),
    "CPLEX": Dialect(
        ("simplex.tolerances.feasibility", "simplex.tolerances.optimality", "barrier.convergetol"),
        finest=1e-9,
        admitted=(1e-9, 1e-1),
        time_limit="timelimit",
        gaps=("mip.tolerances.mipgap",),
        integer_options={"mip.tolerances.absmipgap": 0.0, "mip.tolerances.integrality": _INTEGER_TOLERANCE},
        nested_under="cplex_params",
        cvxpy_keywords=("cplex_filename", "reoptimize"),
    ),
    "MOSEK": Dialect(
        time_limit="MSK_DPAR_OPTIMIZER_MAX_TIME",
        gaps=("MSK_DPAR_MIO_TOL_REL_GAP",),
        integer_options={"MSK_DPAR_MIO_TOL_ABS_GAP": 0.0},
        nested_under="mosek_params",
        cvxpy_keywords=("accept_unknown", "bfs", "eps", "save_file"),
    ),
    "SCIP": Dialect(
        ("numerics/feastol",),
        finest=1e-7,
        admitted=(1e-10, 1e-3),
        time_limit="limits/time",
        gaps=(),
        was_interrupted=lambda raw: raw.get("scip_status") == "userinterrupt",
    ),
    "PIQP": Dialect(
        ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
        finest=1e-12,
        iteration_limit="max_iter",
        default_iterations=250,
    ),
    "DAQP": Dialect(("primal_tol",), finest=1e-11, iteration_limit="iter_limit", default_iterations=1000),
}
