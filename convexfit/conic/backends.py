"""cvxpy's solvers: what each takes, and one way to call any of them."""

from __future__ import annotations

import ctypes
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ..errors import SpecError, listing, suggestion
from ..quiet import quietly

# The iteration limits are empirical: they trade a hard problem's chance against the wait for a hopeless one.
_ROUGH_ITERATIONS = 2000  # of a first-order solver, if the accuracy is rough
_FINE_ITERATIONS = 20_000
_ROUGH_ACCURACY = 1e-6  # anything looser is rough
_MOST_ITERATIONS = 100_000  # of HiGHS's QP solver, and of ECOS's branch and bound
_INTEGER_TOLERANCE = 1e-9  # far below the solvers' defaults, which a large coefficient turns into a real violation
_LEAST_SECONDS = 1e-6  # to some solvers, 0 means no limit
_MOST_SECONDS = 1e20  # SCIP refuses a longer time limit
_ECOS_DEFAULT_ITERATIONS = 100
_ECOS_TRIAL_COST = 2  # in iterations: a run of one iteration also factorises for its starting point
_ECOS_SIGINT, _SCS_SIGINT = -4, -5  # their exit codes after Ctrl-C


class _Dialect(NamedTuple):
    """One solver's names for its options."""

    tolerances: tuple[str, ...] = ()
    finest: float = 0.0  # the tightest tolerance worth asking for, by experience
    time_limit: str | None = None
    iteration_limit: str = ""  # of a first-order solver
    was_interrupted: Callable[[Any], bool] | None = None  # tells from the raw result that it swallowed a Ctrl-C
    accurate_options: dict[str, Any] | None = None  # further options for an accurate solve
    gaps: tuple[str, ...] | None = None  # the relative gap of a search over integers; () if it is 0, None if unknown
    integer_options: dict[str, Any] | None = None  # further options for that search
    nested_under: str | None = None  # the keyword under which cvxpy wants all the options


def _ecos_interrupted(raw: Any) -> bool:
    # After Ctrl-C, ECOS often reports "close to optimal" or "close to infeasible". Its own flag tells the truth.
    read_flag = getattr(ctypes.CDLL(sys.modules["_ecos"].__file__), "check_ctrlc", None)
    return raw["info"]["exitFlag"] == _ECOS_SIGINT or (read_flag is not None and bool(read_flag()))


_HIGHS = _Dialect(
    ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
    finest=1e-10,
    time_limit="time_limit",
    gaps=("mip_rel_gap",),
    integer_options={"mip_abs_gap": 0.0, "mip_feasibility_tolerance": _INTEGER_TOLERANCE},
)
_DIALECTS = {
    "CLARABEL": _Dialect(("tol_gap_abs", "tol_gap_rel", "tol_feas"), finest=1e-13, time_limit="time_limit"),
    "ECOS": _Dialect(("abstol", "reltol", "feastol"), finest=1e-12, was_interrupted=_ecos_interrupted),
    "SCS": _Dialect(
        ("eps_abs", "eps_rel"),
        finest=1e-9,
        time_limit="time_limit_secs",
        iteration_limit="max_iters",
        was_interrupted=lambda raw: raw["info"]["status_val"] == _SCS_SIGINT,
    ),
    "OSQP": _Dialect(
        ("eps_abs", "eps_rel"),
        finest=1e-9,
        time_limit="time_limit",
        iteration_limit="max_iter",
        was_interrupted=lambda raw: raw.info.status == "interrupted",
    ),
    "HIGHS": _HIGHS._replace(accurate_options={"qp_iteration_limit": _MOST_ITERATIONS}),
    "SCIPY": _HIGHS._replace(nested_under="scipy_options"),
    "ECOS_BB": _Dialect(gaps=("mi_rel_eps", "mi_abs_eps"), integer_options={"mi_max_iters": _MOST_ITERATIONS}),
    "GUROBI": _Dialect(
        ("FeasibilityTol", "OptimalityTol", "BarConvTol", "BarQCPConvTol"),
        finest=1e-9,
        time_limit="TimeLimit",
        gaps=("MIPGap",),
        integer_options={"MIPGapAbs": 0.0, "IntFeasTol": _INTEGER_TOLERANCE},
    ),
    "CPLEX": _Dialect(
        ("simplex.tolerances.feasibility", "simplex.tolerances.optimality", "barrier.convergetol"),
        finest=1e-9,
        time_limit="timelimit",
        gaps=("mip.tolerances.mipgap",),
        integer_options={"mip.tolerances.absmipgap": 0.0, "mip.tolerances.integrality": _INTEGER_TOLERANCE},
        nested_under="cplex_params",
    ),
    "MOSEK": _Dialect(
        time_limit="MSK_DPAR_OPTIMIZER_MAX_TIME",
        gaps=("MSK_DPAR_MIO_TOL_REL_GAP",),
        integer_options={"MSK_DPAR_MIO_TOL_ABS_GAP": 0.0},
        nested_under="mosek_params",
    ),
    "SCIP": _Dialect(("numerics/feastol",), finest=1e-8, time_limit="limits/time", gaps=()),
    "PIQP": _Dialect(("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), finest=1e-12),
}
# Variants of other solvers, left out when "every back end" is meant.
_VARIANTS = ("ECOS_BB", "SCIPY", "GLPK_MI", "DIFFCP")


class Run(NamedTuple):
    """What a solver did. `solution` is cvxpy's, ready for `problem.unpack`; it is None after an error."""

    status: str
    solution: Any = None
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    iterations: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def _dialect(self) -> _Dialect:
        return _DIALECTS.get(self.name, _Dialect())

    @property
    def is_first_order(self) -> bool:
        """Whether each further digit costs it many iterations."""
        return self.name in ("SCS", "OSQP")

    @property
    def has_clock(self) -> bool:
        """Whether we know its option for a time limit."""
        return self._dialect.time_limit is not None

    @property
    def has_gap(self) -> bool:
        """Whether we know how to hold its search over integers to a relative gap."""
        return self._dialect.gaps is not None

    def check_time_limit(self, seconds: float | None) -> None:
        """Refuse a time limit that the solver would not hear of."""
        can_keep_limit = self.has_clock or self.name == "ECOS"  # see `_time_options`
        if seconds not in (None, math.inf) and not can_keep_limit:
            others = listing(name for name in installed() if Backend(name).has_clock)
            raise SpecError(
                f"convexfit cannot pass a time limit to {self.name}; got one with {seconds:.3g} s to go. "
                f"Leave out time_limit, or name one of {others}."
            )

    def run(self, problem: Any, accuracy: float | None = None, seconds: float | None = None) -> Run:
        """Solve a cvxpy problem without touching its values, at the solver's defaults unless `accuracy` is given.

        Nothing is printed and a failure is a result, with the status "solver_error" or "not_applicable". Only Ctrl-C
        and a time limit that cannot be kept raise.
        """
        import cvxpy as cp

        called = time.perf_counter()
        with quietly():
            start = time.perf_counter()
            try:
                data, chain, inverse = problem.get_problem_data(self.name, solver_opts={})
            except Exception as error:
                status = "not_applicable" if isinstance(error, cp.SolverError) else "solver_error"
                return Run(status, error=_one_line(error))
            built = time.perf_counter()
            left = None if seconds is None else seconds - (built - called)
            run = self.run_compiled(problem, data, chain, inverse, accuracy, left)
        return run._replace(build_seconds=built - start)

    def run_compiled(
        self,
        problem: Any,
        data: Any,
        chain: Any,
        inverse: Any,
        accuracy: float | None = None,
        seconds: float | None = None,
    ) -> Run:
        """Like `run`, given what `problem.get_problem_data` returns."""
        self.check_time_limit(seconds)
        options = {} if accuracy is None else self._accuracy_options(accuracy, problem.is_mixed_integer())
        with quietly():
            start = time.perf_counter()
            try:
                if seconds is not None and seconds < math.inf:
                    options |= self._time_options(chain, problem, data, deadline=start + seconds)
                solution = chain.invert(self._call(chain, problem, data, options), inverse)
            except Exception as error:  # solvers raise all kinds, ValueError included
                return Run("solver_error", solve_seconds=time.perf_counter() - start, error=_one_line(error))
        run = Run(solution.status, solve_seconds=time.perf_counter() - start, iterations=solution.attr.get("num_iters"))
        if solution.status == "solver_error":
            return run._replace(error=f"{self.name} stopped without an answer")
        return run._replace(solution=solution)

    def _accuracy_options(self, accuracy: float, has_integers: bool) -> dict[str, Any]:
        dialect = self._dialect
        options = dict.fromkeys(dialect.tolerances, max(accuracy, dialect.finest)) | (dialect.accurate_options or {})
        if self.is_first_order:
            options[dialect.iteration_limit] = _ROUGH_ITERATIONS if accuracy > _ROUGH_ACCURACY else _FINE_ITERATIONS
        if has_integers:
            options |= dict.fromkeys(dialect.gaps or (), accuracy) | (dialect.integer_options or {})
        return options

    def _call(self, chain: Any, problem: Any, data: Any, options: dict[str, Any]) -> Any:
        dialect = self._dialect
        if dialect.nested_under:
            options = {dialect.nested_under: dict(options)}
        warm_start = verbose = False
        raw = chain.solve_via_data(problem, data, warm_start, verbose, dict(options))
        if dialect.was_interrupted and dialect.was_interrupted(raw):
            raise KeyboardInterrupt
        return raw

    def _time_options(self, chain: Any, problem: Any, data: Any, deadline: float) -> dict[str, Any]:
        start = time.perf_counter()
        if (option := self._dialect.time_limit) is not None:
            return {option: min(max(deadline - start, _LEAST_SECONDS), _MOST_SECONDS)}
        # ECOS has no clock, so time one iteration and allow as many as fit.
        self._call(chain, problem, data, {"max_iters": 1})
        now = time.perf_counter()
        affordable = _ECOS_TRIAL_COST * (deadline - now) / (now - start)
        return {"max_iters": int(min(max(affordable, 1), _ECOS_DEFAULT_ITERATIONS))}


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


@cache
def _all_installed() -> tuple[str, ...]:
    with quietly():
        import cvxpy as cp

        return tuple(cp.installed_solvers())


def installed() -> list[str]:
    """The names of the installed back ends, without mere variants."""
    return [name for name in _all_installed() if name not in _VARIANTS]


def backend(name: Any) -> Backend:
    """The installed solver of this name, in any letter case."""
    wanted = name.upper() if isinstance(name, str) else None
    if wanted in _all_installed():
        return Backend(wanted)
    from cvxpy.reductions.solvers import defines

    if wanted in (*defines.CONIC_SOLVERS, *defines.QP_SOLVERS):
        how = 'It is the extra "convexfit[ecos]"' if wanted == "ECOS" else "See cvxpy's installation guide"
        problem = f"The solver {wanted} is not installed. {how}."
    else:
        problem = f"There is no solver {name!r}. {suggestion(name, ['auto', *installed()])}"
    raise SpecError(f"{problem} Installed: {listing(_all_installed(), len(_all_installed()))}.")
