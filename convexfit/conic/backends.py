"""cvxpy's solvers, and one way to call any of them."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple

from ..errors import SpecError, listing, suggestion
from ..quiet import compiling, ctrl_c_guard, is_aloud, quietly
from .dialects import DIALECTS, Dialect

# The iteration limits are empirical: they trade a hard problem's chance against the wait for a hopeless one.
_ROUGH_ITERATIONS = 2000  # of a first-order solver, if the accuracy is rough
_FINE_ITERATIONS = 20_000
_ROUGH_ACCURACY = 1e-6  # anything looser is rough
_LEAST_SECONDS = 1e-6  # to some solvers, 0 means no limit
_MOST_SECONDS = 1e20  # SCIP refuses a longer time limit
_MOST_DENSE_SIZE = 1500  # rows and variables; a dense solver takes about 10 s on so many, and their cube beyond
_TRIAL_COST = 2  # in iterations: a run of one iteration also factorises for its starting point


class SolverCrash(Exception):
    """A solver raised an exception, or panicked. The message is one line."""


@contextmanager
def solver_call(verbose: bool = False) -> Iterator[None]:
    """Surround a call of a solver: mute it unless `verbose`, keep Ctrl-C working, and raise only `SolverCrash`.

    KeyboardInterrupt and SystemExit pass.
    """
    with quietly(may_print=verbose or is_aloud()), ctrl_c_guard:
        try:
            yield
        except BaseException as error:
            # Each Rust extension has its own PanicException, which is no Exception and cannot be imported.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            raise SolverCrash(_one_line(error)) from error


# Variants of other solvers, left out when "every back end" is meant.
_VARIANTS = ("ECOS_BB", "SCIPY", "GLPK_MI", "DIFFCP")
# The packages that are not called as their solvers are.
_PACKAGES = {"HIGHS": "highspy", "SCIP": "pyscipopt", "ECOS_BB": "ecos", "GUROBI": "gurobipy", "GLPK": "cvxopt"}


class Run(NamedTuple):
    """What a solver did. `solution` is cvxpy's, ready for `problem.unpack`; it is None after an error.

    `settings` are the options that the solver got, with those that cvxpy adds and without our time limit.
    """

    status: str
    solution: Any = None
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    iterations: int | None = None
    error: str | None = None
    settings: Mapping[str, Any] = {}


_tally: ContextVar[list[int] | None] = ContextVar("tally", default=None)


@contextmanager
def counting_iterations() -> Iterator[list[int]]:
    """Collect the number of iterations of each run that this thread makes meanwhile."""
    counts: list[int] = []
    token = _tally.set(counts)
    try:
        yield counts
    finally:
        _tally.reset(token)


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def _dialect(self) -> Dialect:
        return DIALECTS.get(self.name, Dialect())

    @property
    def is_first_order(self) -> bool:
        """Whether each further digit costs it many iterations."""
        return self.name in ("SCS", "OSQP")

    @property
    def is_dense(self) -> bool:
        """Whether it stores a matrix with an entry for every pair of variables."""
        return self.name == "DAQP"

    @property
    def has_clock(self) -> bool:
        """Whether we know its option for a time limit."""
        return self._dialect.time_limit is not None

    @property
    def has_gap(self) -> bool:
        """Whether we know how to hold its search over integers to a relative gap."""
        return self._dialect.gaps is not None

    @property
    def version(self) -> str | None:
        """That of the Python package which holds it."""
        return package_version(_PACKAGES.get(self.name, self.name))

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Refuse options that the solver does not know or take. Only it can tell, so it is given a tiny LP."""
        import cvxpy as cp
        from scipy.optimize import OptimizeWarning

        try:
            with compiling(), solver_call(), warnings.catch_warnings():
                warnings.simplefilter("error", OptimizeWarning)  # SciPy only warns of an unknown option
                x = cp.Variable(2)
                toy = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 1])
                data, chain, _ = toy.get_problem_data(self.name, solver_opts=dict(options))
                known = getattr(chain.solver, "ALLOWED_SOLVER_OPTS", options)  # cvxpy drops DAQP's others in silence
                if unknown := [key for key in options if key not in known]:
                    raise SpecError(f"There is no option {unknown[0]!r}. {suggestion(unknown[0], known)}")
                self._call(chain, toy, data, self._keywords({}, options), False)
        except SolverCrash as crash:
            raise SpecError(
                f"{self.name} refuses the options {dict(options)!r}: {str(crash).rstrip('.')}. "
                "Use the names and values of its own manual."
            ) from None

    def check_size(self, rows_and_variables: int) -> None:
        """Refuse a problem on which a dense solver would take minutes."""
        if self.is_dense and rows_and_variables > _MOST_DENSE_SIZE:
            raise SpecError(
                f"{self.name} is for problems of up to {_MOST_DENSE_SIZE:,} rows and variables; got "
                f"{rows_and_variables:,}. Set time_limit to run it anyway, or name another solver."
            )

    def check_time_limit(self, seconds: float | None) -> None:
        """Refuse a time limit that the solver would not hear of."""
        can_keep_limit = self.has_clock or self._dialect.default_iterations  # see `affordable_iterations`
        if seconds not in (None, math.inf) and not can_keep_limit:
            others = listing(name for name in installed() if Backend(name).has_clock)
            raise SpecError(
                f"convexfit cannot pass a time limit to {self.name}; got one with {seconds:.3g} s to go. "
                f"Leave out time_limit, or name one of {others}."
            )

    def affordable_iterations(self, seconds: float, trial_seconds: float) -> int:
        """For a solver with no clock: how many fit in this time, if a run of one iteration took `trial_seconds`."""
        return int(min(_TRIAL_COST * seconds / trial_seconds, self._dialect.default_iterations))

    def with_tolerances(self, options: Mapping[str, Any], accuracy: float, has_integers: bool) -> dict[str, Any]:
        """Add the tolerances that `options` lack, as near to `accuracy` as it admits. Unlike `settings`, no more."""
        dialect = self._dialect
        least, most = dialect.admitted
        tolerances = dict.fromkeys(dialect.tolerances, min(max(accuracy, least), most))
        if has_integers:
            tolerances |= dict.fromkeys(dialect.gaps or (), accuracy)
        if not tolerances:
            raise SpecError(
                f"convexfit knows no tolerance of {self.name} to set to {accuracy:g}. "
                "Leave out accuracy, and give the solver's own options."
            )
        return self._keywords(tolerances, options)

    def settings(self, accuracy: float | None, seconds: float | None, has_integers: bool) -> dict[str, Any]:
        """The solver's own options for this accuracy and, if it has a clock, this time. None leaves the defaults."""
        dialect = self._dialect
        options = {} if accuracy is None else self._accuracy_options(accuracy, has_integers)
        if dialect.time_limit is not None and seconds is not None and seconds < math.inf:
            options[dialect.time_limit] = min(max(float(seconds), _LEAST_SECONDS), _MOST_SECONDS)
        return options

    def run(
        self,
        problem: Any,
        accuracy: float | None = None,
        seconds: float | None = None,
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> Run:
        """Solve a cvxpy problem without touching its values, at cvxpy's defaults unless `accuracy` is given.

        `options` are the solver's own, and override ours. Nothing is printed unless `verbose`. A failure is a result,
        with the status "solver_error" or "not_applicable". Only Ctrl-C and a time limit that cannot be kept raise.
        """
        import cvxpy as cp

        self.check_time_limit(seconds)
        called = time.perf_counter()
        with compiling():
            start = time.perf_counter()
            try:
                data, chain, inverse = problem.get_problem_data(self.name, solver_opts=dict(options or {}))
            except Exception as error:
                status = "not_applicable" if isinstance(error, cp.SolverError) else "solver_error"
                return Run(status, error=_one_line(error))
        built = time.perf_counter()
        build_seconds = built - start
        left = math.inf if seconds is None else seconds - (built - called)
        ours, verbose = self.settings(accuracy, left, problem.is_mixed_integer()), verbose or is_aloud()
        try:
            with solver_call(verbose):
                if left < math.inf and not self.has_clock:
                    limit, trial = self._dialect.iteration_limit, time.perf_counter()
                    self._call(chain, problem, data, {limit: 1}, False)
                    spent = time.perf_counter() - trial
                    ours[limit] = max(self.affordable_iterations(left - spent, spent), 1)
                    built = time.perf_counter()  # the trial is no part of the solve
                keywords = self._keywords(ours, options or {})
                raw = self._call(chain, problem, data, keywords, verbose)  # which writes cvxpy's defaults into them
                solution = chain.invert(raw, inverse)
        except SolverCrash as crash:
            return Run("solver_error", None, build_seconds, time.perf_counter() - built, error=str(crash))
        solve_seconds, iterations = time.perf_counter() - built, solution.attr.get("num_iters")
        if iterations is not None and self._dialect.iterations:
            iterations = self._dialect.iterations(raw)
        if iterations is not None and (counts := _tally.get()) is not None:
            counts.append(int(iterations))
        settings = self._in_force(_flattened(options or {}), _flattened(keywords))
        run = Run(solution.status, None, build_seconds, solve_seconds, iterations, settings=settings)
        if solution.status == "solver_error":
            return run._replace(error=f"{self.name} stopped without an answer")
        return run._replace(solution=solution)

    def _in_force(self, theirs: dict[Any, Any], passed: dict[Any, Any]) -> dict[str, Any]:
        """A run's `settings`, from the user's options and all those that were passed."""
        dialect, settings = self._dialect, theirs | passed
        if dialect.time_limit not in theirs:
            settings.pop(dialect.time_limit, None)
        for old, new in dialect.old_names.items():
            if old in settings and new in settings:
                settings[new] = settings.pop(old)
        return settings

    def _accuracy_options(self, accuracy: float, has_integers: bool) -> dict[str, Any]:
        dialect = self._dialect
        options = dict.fromkeys(dialect.tolerances, max(accuracy, dialect.finest)) | (dialect.accurate_options or {})
        if self.is_first_order:
            options[dialect.iteration_limit] = _ROUGH_ITERATIONS if accuracy > _ROUGH_ACCURACY else _FINE_ITERATIONS
        if has_integers:
            options |= dict.fromkeys(dialect.gaps or (), accuracy) | (dialect.integer_options or {})
        return options

    def _keywords(self, ours: dict[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
        """Our options and the user's as cvxpy takes them. Where it nests them, the user's may be nested or not."""
        dialect = self._dialect
        if dialect.nested_under is None:
            # cvxpy also takes HiGHS's and SCIP's options in a dict of their own, and refuses one that comes twice.
            taken = {key for group in theirs.values() if isinstance(group, Mapping) for key in group}
            return {**{key: value for key, value in ours.items() if key not in taken}, **theirs}
        flat = dict(theirs)
        nested = flat.pop(dialect.nested_under, {})
        outside = {key: flat.pop(key) for key in dialect.cvxpy_keywords if key in flat}
        return {**outside, dialect.nested_under: {**ours, **flat, **nested}}

    def _call(self, chain: Any, problem: Any, data: Any, keywords: dict[str, Any], verbose: bool) -> Any:
        warm_start = False
        raw = chain.solve_via_data(problem, data, warm_start, verbose, keywords)
        if self._dialect.was_interrupted and self._dialect.was_interrupted(raw):
            raise KeyboardInterrupt
        return raw


def _flattened(keywords: Mapping[str, Any]) -> dict[Any, Any]:
    flat: dict[Any, Any] = {}
    for key, value in keywords.items():
        flat |= value if isinstance(value, Mapping) else {key: value}
    return flat


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


@cache
def package_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


@cache
def _all_installed() -> tuple[str, ...]:
    with compiling():
        import cvxpy as cp

        # cvxpy 1.8 also lists any custom solver object that it has been given, which cannot be called by its name.
        return tuple(filter(_is_known, cp.installed_solvers()))


def _is_known(name: str) -> bool:
    """cvxpy has a constant for each solver that it comes with."""
    from cvxpy import settings

    return getattr(settings, name, None) == name


def installed() -> list[str]:
    """The names of the installed back ends, without mere variants."""
    return [name for name in _all_installed() if name not in _VARIANTS]


def backend(name: Any) -> Backend:
    """The installed solver of this name, in any letter case."""
    wanted = name.upper() if isinstance(name, str) else None
    if wanted in _all_installed():
        return Backend(wanted)
    if wanted and _is_known(wanted):
        how = 'It is the extra "convexfit[ecos]"' if wanted == "ECOS" else "See cvxpy's installation guide"
        problem = f"The solver {wanted} is not installed. {how}."
    else:
        problem = f"There is no solver {name!r}. {suggestion(name, ['auto', *installed()])}"
    raise SpecError(f"{problem} Installed: {listing(_all_installed(), len(_all_installed()))}.")
