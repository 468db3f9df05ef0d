"""cvxpy's solvers: what each takes, and one way to call any of them."""

from __future__ import annotations

import ctypes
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


def _ecos_interrupted(raw: Any) -> bool:
    # After Ctrl-C, ECOS often reports "close to optimal" or "close to infeasible". Its own flag tells the truth.
    flag = getattr(ctypes.CDLL(sys.modules["_ecos"].__file__), "check_ctrlc", int)
    return raw["info"]["exitFlag"] == -4 or bool(flag())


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
        ("primal_feasibility_tolerance", "dual_feasibility_tolerance", "mip_rel_gap"),
        1e-10,
        "time_limit",
        careful={"qp_iteration_limit": 100_000, "mip_abs_gap": 0.0},
    ),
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

    def run(self, problem: Any, accuracy: float | None = None, seconds: float | None = None) -> Run:
        """Solve a cvxpy problem without touching its values, at the solver's defaults unless `accuracy` is given.

        Nothing is printed and a failure is a result, with the status "solver_error" or "not_applicable". Only Ctrl-C
        raises.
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
        dialect, options = self._dialect, {}
        if accuracy is not None:
            options = dict.fromkeys(dialect.tolerances, max(accuracy, dialect.finest)) | (dialect.careful or {})
            if self.is_first_order:
                options[dialect.iterations] = 2000 if accuracy > 1e-6 else 20_000
        with quietly():
            start = time.perf_counter()
            try:
                if seconds is not None:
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

    def _call(self, chain: Any, problem: Any, data: Any, options: dict[str, Any]) -> Any:
        raw = chain.solve_via_data(problem, data, False, False, dict(options))
        interrupted = self._dialect.interrupted
        if interrupted and interrupted(raw):
            raise KeyboardInterrupt
        return raw

    def _time_options(self, call: Any, deadline: float) -> dict[str, Any]:
        option, start = self._dialect.seconds, time.perf_counter()
        if option is not None:
            return {option: max(deadline - start, 1e-6)}
        if self.name != "ECOS":
            return {}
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
