"""cvxpy's solvers: what each takes, and one way to call any of them."""

from __future__ import annotations

import ctypes
import math
import sys
import time
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ..errors import SpecError, listing, suggestion
from ..quiet import quietly


class _Dialect(NamedTuple):
    tolerances: tuple[str, ...] = ()
    finest: float = 0.0  # the tightest tolerance worth asking for
    seconds: str | None = None
    interrupted: Any = None  # tells from the raw result that the solver swallowed a Ctrl-C
    iterations: str = ""
    careful: Any = None  # further options for an accurate solve
    gaps: tuple[str, ...] | None = None  # the relative gap of a search over integers; () if it is 0, None if unknown
    integer: Any = None  # further options for that search
    within: str | None = None  # the keyword under which cvxpy wants all the options


def _ecos_interrupted(raw: Any) -> bool:
    # After Ctrl-C, ECOS often reports "close to optimal" or "close to infeasible". Its own flag tells the truth.
    flag = getattr(ctypes.CDLL(sys.modules["_ecos"].__file__), "check_ctrlc", int)
    return raw["info"]["exitFlag"] == -4 or bool(flag())


_HIGHS_TOLERANCES = ("primal_feasibility_tolerance", "dual_feasibility_tolerance")
_HIGHS_INTEGER = {"mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9}
_DIALECTS = {
    "CLARABEL": _Dialect(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13, "time_limit"),
    "ECOS": _Dialect(("abstol", "reltol", "feastol"), 1e-12, None, _ecos_interrupted),
    "SCS": _Dialect(
        ("eps_abs", "eps_rel"), 1e-9, "time_limit_secs", lambda raw: raw["info"]["status_val"] == -5, "max_iters"
    ),
    "OSQP": _Dialect(
        ("eps_abs", "eps_rel"), 1e-9, "time_limit", lambda raw: raw.info.status == "interrupted", "max_iter"
    ),
    "HIGHS": _Dialect(
        _HIGHS_TOLERANCES,
        1e-10,
        "time_limit",
        careful={"qp_iteration_limit": 100_000},
        gaps=("mip_rel_gap",),
        integer=_HIGHS_INTEGER,
    ),
    "SCIPY": _Dialect(
        _HIGHS_TOLERANCES, 1e-10, "time_limit", gaps=("mip_rel_gap",), integer=_HIGHS_INTEGER, within="scipy_options"
    ),
    "ECOS_BB": _Dialect(gaps=("mi_rel_eps", "mi_abs_eps"), integer={"mi_max_iters": 100_000}),
    "GUROBI": _Dialect(
        ("FeasibilityTol", "OptimalityTol", "BarConvTol", "BarQCPConvTol"),
        1e-9,
        "TimeLimit",
        gaps=("MIPGap",),
        integer={"MIPGapAbs": 0.0, "IntFeasTol": 1e-9},
    ),
    "CPLEX": _Dialect(
        ("simplex.tolerances.feasibility", "simplex.tolerances.optimality", "barrier.convergetol"),
        1e-9,
        "timelimit",
        gaps=("mip.tolerances.mipgap",),
        integer={"mip.tolerances.absmipgap": 0.0, "mip.tolerances.integrality": 1e-9},
        within="cplex_params",
    ),
    "MOSEK": _Dialect(
        seconds="MSK_DPAR_OPTIMIZER_MAX_TIME",
        gaps=("MSK_DPAR_MIO_TOL_REL_GAP",),
        integer={"MSK_DPAR_MIO_TOL_ABS_GAP": 0.0},
        within="mosek_params",
    ),
    "SCIP": _Dialect(("numerics/feastol",), 1e-8, "limits/time", gaps=()),
    "PIQP": _Dialect(("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), 1e-12),
}
# SCIP refuses a longer time limit.
_MOST_SECONDS = 1e20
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
        return self._dialect.seconds is not None

    @property
    def has_gap(self) -> bool:
        """Whether we know how to hold its search over integers to a relative gap."""
        return self._dialect.gaps is not None

    def check_time_limit(self, seconds: float | None) -> None:
        """Refuse a time limit that the solver would not hear of."""
        if seconds not in (None, math.inf) and not self.has_clock and self.name != "ECOS":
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
                return Run(status, error=" ".join(str(error).split()))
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
                    options |= self._time_options(
                        lambda trial: self._call(chain, problem, data, trial), start + seconds
                    )
                solution = chain.invert(self._call(chain, problem, data, options), inverse)
            except Exception as error:  # solvers raise all kinds, ValueError included
                return Run("solver_error", None, 0.0, time.perf_counter() - start, None, " ".join(str(error).split()))
        spent = 0.0, time.perf_counter() - start, solution.attr.get("num_iters")
        if solution.status == "solver_error":
            return Run(solution.status, None, *spent, f"{self.name} stopped without an answer")
        return Run(solution.status, solution, *spent)

    def _accuracy_options(self, accuracy: float, has_integers: bool) -> dict[str, Any]:
        dialect = self._dialect
        options = dict.fromkeys(dialect.tolerances, max(accuracy, dialect.finest)) | (dialect.careful or {})
        if self.is_first_order:
            options[dialect.iterations] = 2000 if accuracy > 1e-6 else 20_000
        if has_integers:
            options |= dict.fromkeys(dialect.gaps or (), accuracy) | (dialect.integer or {})
        return options

    def _call(self, chain: Any, problem: Any, data: Any, options: dict[str, Any]) -> Any:
        if self._dialect.within:
            options = {self._dialect.within: dict(options)}
        raw = chain.solve_via_data(problem, data, False, False, dict(options))
        interrupted = self._dialect.interrupted
        if interrupted and interrupted(raw):
            raise KeyboardInterrupt
        return raw

    def _time_options(self, call: Any, deadline: float) -> dict[str, Any]:
        option, start = self._dialect.seconds, time.perf_counter()
        if option is not None:
            return {option: min(max(deadline - start, 1e-6), _MOST_SECONDS)}
        # ECOS has no clock, so time one iteration and allow as many as fit.
        call({"max_iters": 1})
        now = time.perf_counter()
        return {"max_iters": int(min(max(2 * (deadline - now) / (now - start), 1), 100))}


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
    raise SpecError(f"{problem} Installed: {listing(_all_installed(), 30)}.")
