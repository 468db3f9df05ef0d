"""Run solvers on a model until one's claim passes the check."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.reductions.solution import Solution
from cvxpy.settings import INF_OR_UNB

from ...certify.certificate import Certificate, Verdict
from ...conic.backends import Backend
from ..diagnostics import OUT_OF_TIME, Code, Diagnostics
from ..trees import dense, sense
from . import evidence
from .choosing import classify, outgrows_clarabel, suited
from .compiled import Answer, Compiled

TOLERANCE = 1e-6
# These converge slowly, so they are first asked for little more than is needed.
_FIRST_ORDER = {"OSQP": 10.0, "SCS": 1.0}
# A miss by less than this factor is put down to the solver's tolerance, and a worse one to the model's units.
_NEAR = 300
# The one solver that returns both kinds of certificate, for every cone.
_WITNESS = Backend("CLARABEL")


class General:
    """A convex problem that keeps its compiled forms from one solve to the next."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem, self.kind = problem, classify(problem)
        self._copies: dict[Backend, cp.Problem] = {}

    def compiled(self, backend: Backend, before: Compiled | None) -> Compiled:
        """The problem for this solver. `before` is the form that was tried last, for the same parameter values."""
        if before and backend.name == "CLARABEL" and before.backend.name in ("CLARABEL", "OSQP"):
            return before if before.backend == backend else before.for_clarabel()
        # A cvxpy problem caches its compiled form for one solver only.
        if backend not in self._copies:
            # SCS takes no problem without constraints.
            constraints = self.problem.constraints or [cp.Constant(0) <= 1] * (backend.name == "SCS")
            own = not self._copies and len(constraints) == len(self.problem.constraints)
            self._copies[backend] = self.problem if own else cp.Problem(self.problem.objective, constraints)
        return Compiled.of(self._copies[backend], backend)

    def solve(self, named: Backend | None, tol: float | None, deadline: float) -> tuple[Diagnostics, Solution | None]:
        search = _Search(self, tol or TOLERANCE, deadline)
        backends = [named] if named else suited(self.problem, self.kind)
        if not backends:
            advice = "Install one that cvxpy supports, such as SCIP (pip install pyscipopt)."
            return search.ending(Code.NO_SOLVER, f"No installed solver takes this {self.kind}. {advice}"), None
        if named and tol is not None and self.kind.startswith("MI") and not named.has_gap:
            # Without integers our own check holds any solver to tol. With them only the solver's search can.
            info = f"convexfit cannot pass tol to {named.name} for a model with integers; got tol={tol:g}."
            return search.ending(Code.NOT_APPLICABLE, f'{info} Leave out tol, or use solver="auto".'), None
        refusal, compiled = "", None
        for backend in backends:
            if compiled and backend.name == "CLARABEL" and outgrows_clarabel(compiled.program):
                continue
            try:
                compiled = self.compiled(backend, compiled)
            except cp.SolverError as error:
                refusal = " ".join(str(error).split())
                continue
            if found := search.run(compiled, last=backend is backends[-1]):
                return found, search.solution
        if search.solver is None:
            info = f"{refusal} Its class is {self.kind}." + ' Use solver="auto".' * bool(named)
            return search.ending(Code.NOT_APPLICABLE if named else Code.NO_SOLVER, info), None
        return search.failure(), None


class _Search:
    """The attempts of one solve, and the best of them."""

    def __init__(self, model: General, tol: float, deadline: float) -> None:
        self._model, self._tol, self._deadline = model, tol, deadline
        self.solver: str | None = None
        self.solution: Solution | None = None
        self._steps: list[str] = []
        self._seconds, self._miss, self._least = 0.0, np.inf, np.inf
        self._best: Certificate | None = None
        self._last: Answer | None = None
        self._claim: str | None = None
        self._witnessed = False

    def ending(self, code: Code, info: str, certificate: Certificate | None = None) -> Diagnostics:
        facts: dict[str, Any] = {"solver_seconds": self._seconds, "steps": tuple(self._steps)}
        return Diagnostics(code, info, self._model.kind, self.solver, certificate, **facts)

    def run(self, compiled: Compiled, last: bool) -> Diagnostics | None:
        """The outcome, once this solver gives one that passes the check."""
        self.solver = compiled.backend.name
        if len(compiled.program.integers):
            found = self._integer(compiled, scaled=True)
            if found is None and time.perf_counter() >= self._deadline:
                return self.failure()
            return found or self._integer(compiled, scaled=False)
        for accuracy, scaled in self._attempts(compiled.backend.name, last):
            self._miss = np.inf
            answer = self._last = self._solve(compiled, accuracy, scaled)
            if answer.run.status in INF_OR_UNB:
                self._claim = f"{self.solver} called the model {answer.run.status.replace('_', ' ')}"
                found = self._refuted(compiled, answer) or self._witness(compiled)
            else:
                found = self._optimal(compiled, answer)
            if found:
                return found
            if time.perf_counter() >= self._deadline:
                return self.failure()
        return self._witness(compiled) if last else None

    def _attempts(self, name: str, last: bool) -> Iterator[tuple[float, bool]]:
        """An accuracy to ask for, and whether in rescaled units. The order depends on how near the last try came."""
        # On an LP one more digit costs at most one more iteration, far less than a second run.
        first = self._tol * _FIRST_ORDER.get(name, 1e-3 if self._model.kind == "LP" else 1e-2)
        yield first, False
        if name == "OSQP" and not last:
            return  # its answer is exact if its polishing step worked, and otherwise the next solver is quicker
        tight = self._tol * 1e-4
        if self._miss < _NEAR * self._tol:
            yield max(first * 0.25 * self._tol / self._miss, tight), False
        yield min(first, self._tol * 1e-3), True
        if last or name not in _FIRST_ORDER:
            yield tight / 100, True
            yield tight / 100, False

    def _solve(self, compiled: Compiled, accuracy: float, scaled: bool, aimless: bool = False) -> Answer:
        seconds = None if self._deadline == np.inf else self._deadline - time.perf_counter()
        answer = compiled.solve(accuracy, seconds, scaled=scaled, aimless=aimless)
        self._seconds += answer.run.solve_seconds
        how = ", rescaled" * scaled + ", for any feasible point" * aimless
        self._steps.append(f"{compiled.backend.name} at {accuracy:.0e}{how}: {answer.run.status}")
        return answer

    def _optimal(self, compiled: Compiled, answer: Answer) -> Diagnostics | None:
        if answer.x is None or answer.z is None or not (np.isfinite(answer.x).all() and np.isfinite(answer.z).all()):
            return None
        problem, errors = self._model.problem, evidence.errors(compiled.program, answer.x, answer.z)
        sign, factor = sense(problem), float(compiled.units.objective)
        if errors.worst <= self._tol:
            # A cone can hide an error: ‖x‖² ≤ t is stored as ‖(2x, 1 − t)‖ ≤ 1 + t. So evaluate the model itself too.
            problem.unpack(solution := compiled.solution(answer))
            excess = sign * problem.value * factor - compiled.program.objective(answer.x)
            gap = max(errors.gap, excess / errors.scale if np.isfinite(excess) else 0)
            overrun = _overrun(problem) if compiled.program.cones else 0.0
            errors = errors._replace(gap=gap, violation=max(errors.violation, overrun))
        self._miss = errors.worst
        verdict = Verdict.INFEASIBLE if errors.violation > self._tol else Verdict.UNDETERMINED
        verdict = Verdict.OPTIMAL if errors.worst <= self._tol else verdict
        certificate = Certificate(
            verdict, max(errors.gap, errors.stationarity), sign * errors.bound / factor, errors.violation
        )
        if verdict == Verdict.OPTIMAL:
            self.solution = solution
            info = f"Solved. Feasibility, stationarity and the duality gap were recomputed and hold to {self._tol:g}."
            return self.ending(Code.SOLVED, info, certificate)
        self._steps[-1] += f", but {errors.worst:.0e} off"
        if errors.worst < self._least:
            self._least, self._best = errors.worst, certificate
        return None

    def _refuted(self, compiled: Compiled, answer: Answer) -> Diagnostics | None:
        """The outcome, if the answer proves that the model is infeasible or unbounded."""
        program = compiled.program
        if answer.ray is not None and evidence.proves_descent(program, answer.ray, self._tol):
            # That leaves two cases, which a search for any feasible point tells apart.
            if not len(program.b):
                return self._unbounded()
            answer = self._solve(compiled, self._tol / 100, True, aimless=True)
            if answer.x is not None and evidence.violation(program, answer.x) <= self._tol / 10:
                return self._unbounded()
        if answer.x is None and answer.z is not None and evidence.proves_infeasible(program, answer.z, self._tol):
            return self._infeasible("A combination of them that is a contradiction was checked.")
        return None

    def _witness(self, compiled: Compiled) -> Diagnostics | None:
        """Look, once, for a proof that the solver did not give."""
        if self._witnessed or outgrows_clarabel(compiled.program):
            return None
        self._witnessed, compiled = True, self._model.compiled(_WITNESS, compiled)
        answer = self._solve(compiled, self._tol * 1e-3, True)
        if found := self._refuted(compiled, answer):
            return found
        if answer.x is None:  # an objective adds noise to a certificate of infeasibility
            return self._refuted(compiled, self._solve(compiled, self._tol * 1e-3, True, aimless=True))
        return self._optimal(compiled, answer) if self.solver == _WITNESS.name else None

    def _integer(self, compiled: Compiled, scaled: bool) -> Diagnostics | None:
        """With whole numbers there is no dual to check, so only the point is checked."""
        self._last = answer = self._solve(compiled, self._tol / 100, scaled)
        trust = "With integer variables, that rests on the solver's search."
        if not compiled.backend.has_gap:
            trust = "With integer variables, that rests on the solver's search, at its own default gap."
        if answer.run.status == cp.INFEASIBLE_INACCURATE:
            return None  # how Gurobi and ECOS_BB say that a limit came before any feasible point
        if answer.run.status in INF_OR_UNB:
            answer = self._solve(compiled, self._tol / 100, True, aimless=True)
            if answer.run.status == cp.OPTIMAL and self._last.run.status != cp.INFEASIBLE:
                return self._unbounded()
            return self._infeasible(trust) if answer.run.status in (cp.INFEASIBLE, "infeasible_or_unbounded") else None
        if answer.x is None or answer.run.status != cp.OPTIMAL:
            return None
        violation = evidence.violation(compiled.program, answer.x)
        self._best = Certificate(Verdict.UNDETERMINED, np.nan, np.nan, violation)
        if not violation <= self._tol:
            self._least = violation
            return None
        self.solution = compiled.solution(answer._replace(z=None))
        return self.ending(
            Code.SOLVED, f"Solved. The point was checked to be feasible, and is optimal. {trust}", self._best
        )

    def _infeasible(self, why: str) -> Diagnostics:
        return self.ending(Code.INFEASIBLE, f"Infeasible: the constraints conflict. {why}")

    def _unbounded(self) -> Diagnostics:
        info = "Unbounded: the objective improves without limit. Look for a missing constraint or a wrong sign."
        return self.ending(Code.UNBOUNDED, info)

    def failure(self) -> Diagnostics:
        last = self._last.run if self._last else None
        if time.perf_counter() >= self._deadline:
            return self.ending(Code.LIMIT, OUT_OF_TIME, self._best)
        best = f"The best attempt was {self._least:.0e} off, and tol is {self._tol:g}. " * (self._least < np.inf)
        advice = "Rescale the model, bound its variables, name another solver or raise tol."
        if self._claim:
            return self.ending(
                Code.NUMERICAL, f"{self._claim}, but that could not be confirmed. {best}{advice}", self._best
            )
        if last and last.status == cp.USER_LIMIT:
            return self.ending(Code.LIMIT, f"{self.solver} reached its limit of iterations. {best}{advice}", self._best)
        if not best and last and last.error:
            return self.ending(Code.FAILED, f"The solver failed: {last.error.rstrip('.')}. {advice}")
        return self.ending(Code.NUMERICAL, f"No answer passed the check. {best}{advice}", self._best)


def _overrun(problem: cp.Problem) -> float:
    """The worst violation of a curved inequality that has a constant term, relative to its terms."""
    worst = 0.0
    for constraint in problem.constraints:
        side = constraint.expr if isinstance(constraint, cp.constraints.Inequality) else None
        if isinstance(side, AddExpression) and not side.is_affine() and any(arg.is_constant() for arg in side.args):
            terms = [dense(arg.value) for arg in side.args]
            fixed = sum(term for term, arg in zip(terms, side.args, strict=True) if arg.is_constant())
            shares = np.where(fixed != 0, sum(terms) / sum(map(abs, terms)), 0)
            worst = max(worst, np.nan_to_num(shares).max())
    return float(worst)
