"""Review answers to a cvxpy problem. An answer is the point, the duals and the objective, with NaN for any gap."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ...certify.answers import relative_gap
from ...certify.certificate import Verdict
from ...errors import DataError, listing
from ...linalg.matrices import Array
from ...modeling.trees import written
from ...spec.arguments import brief
from ..examining import Examiner, Rules
from ..explanations import Answer, Explanation
from ..findings import Finding, best_possible
from ..judgement import DEFAULT_TOLERANCE, Judgement
from ..reviews import Condition, Review
from .duals import Duals, Multipliers
from .entries import Entries, shaped
from .judging import ModelJudge
from .kkt import conditions
from .mistakes import ModelMatcher

# By default cvxpy solves QPs with OSQP and SDPs with SCS, which leave errors of about this size in each entry.
USUAL_ERROR = 3e-5


class ModelExaminer(Examiner):
    def __init__(self, problem: cp.Problem, rules: Rules) -> None:
        self.problem, self.rules, self.entries = problem, rules, Entries(problem.variables())
        verb = "minimise" if isinstance(problem.objective, cp.Minimize) else "maximise"
        self.title = f"{verb} {written(problem.objective.expr)}"
        if count := len(problem.constraints):
            self.title += f" under {count:,} {'constraint' if count == 1 else 'constraints'}"

    def answer(self, values: Any, duals: Any, objective: Any) -> Array:
        point = self.entries.flat(self._by_variable(values))
        claimed = np.nan if objective is None else shaped(objective, (), "objective").item()
        if duals is not None and self.problem.is_mixed_integer():
            raise DataError("A problem with integer variables has no duals. Leave them out.")
        answer = np.concatenate([point, self._multipliers.flat({} if duals is None else duals), [claimed]])
        if np.isnan(answer).all():
            names = listing(each.name() for each in self.entries.variables)
            raise DataError(f"The answer is empty. Give {{variable: value}} for some of {names}.")
        return answer

    def read(self, given: Any) -> Array:
        """Among the keys, constraints have their duals, and "objective" has the objective."""
        if not hasattr(given, "items") or getattr(given, "ndim", 1) != 1:
            return self.answer(given, None, None)
        if not isinstance(given, Mapping):  # a row of a frame
            has_claim = "objective" in given and not self._is_name("objective")
            values, claimed = (given.drop("objective"), given["objective"]) if has_claim else (given, None)
            return self.answer(values, None, claimed)
        values = {key: value for key, value in given.items() if not isinstance(key, cp.Constraint)}
        duals = {key: value for key, value in given.items() if isinstance(key, cp.Constraint)}
        claimed = None if self._is_name("objective") else values.pop("objective", None)
        return self.answer(values, duals or None, claimed)

    def _is_name(self, key: Any) -> bool:
        return any(each.name() == key for each in self.entries.variables)

    def _by_variable(self, values: Any) -> dict[cp.Variable, Any]:
        variables = self.entries.variables
        is_series = hasattr(values, "items") and getattr(values, "ndim", 0) == 1
        if isinstance(values, Mapping) or (is_series and (len(variables) > 1 or any(map(self._is_name, values.index)))):
            return self.entries.by_variable(values)
        if len(variables) != 1:
            raise DataError(
                f"The problem has {len(variables)} variables, so the answer must say which is which; "
                f"got {brief(values)}. Give {{variable: value}}."
            )
        return {variables[0]: values}

    @cached_property
    def _multipliers(self) -> Multipliers:
        return Multipliers(self.problem.constraints)

    @cached_property
    def judge(self) -> ModelJudge:
        if self.rules.tol is not None:
            return ModelJudge(self.problem, self.rules.tol)
        return ModelJudge(self.problem, DEFAULT_TOLERANCE, error=0.0 if self.rules.rounding else USUAL_ERROR)

    @cached_property
    def _duals(self) -> Duals:
        return Duals(self.judge, self._multipliers)

    @cached_property
    def _matcher(self) -> ModelMatcher:
        return ModelMatcher(self.judge)

    def explained(self, answer: Answer, found: Judgement) -> Explanation:
        return self._matcher.explaining(answer, found)

    def review(self, answer: Array) -> Review:
        z, y, objective = answer[: self.entries.count], answer[self.entries.count : -1], answer[-1]
        finding, given, reveal = self.finding(z), ~np.isnan(z), self.rules.reveal
        tests = () if self.judge.trouble else self._tests(finding, y, objective)
        facts, point = finding.facts(self.judge, self.rules.rounding, reveal), finding.found.point
        return Review(
            title=self.title,
            names=tuple(np.array(self.entries.names, object)[given]),
            coef=z[given],
            optimum=finding.nearest[given] if reveal and finding.nearest is not None else None,
            values=self.entries.values(np.where(given, z, point)) if reveal and point is not None else None,
            conditions=tests if reveal else tuple(Condition(name, holds) for name, holds, _ in tests),
            **facts | self._on_claims(facts, tests, y),
        )

    def _tests(self, finding: Finding, y: Array, objective: float) -> tuple[Condition, ...]:
        rounding, has_duals = self.rules.rounding, not np.isnan(y).all()
        are_right = self._duals.are_optimal(y, rounding) if has_duals else True
        tests = conditions(self._duals, finding.found, None if are_right else y, rounding)
        if has_duals:
            tests.append(Condition("claimed duals", are_right))
        if not np.isnan(objective):
            tests.append(self._objective_test(objective, finding.found))
        return tuple(tests)

    def _objective_test(self, claimed: float, found: Judgement) -> Condition:
        """It may be the optimal value, or the value at an accepted point as that was rounded."""
        reference, optimal = self.judge.reference, self.judge.objective
        values = np.array([optimal, found.objective if found.verdict == Verdict.OPTIMAL else optimal])
        origins = self.rules.rounding.origins(np.array([claimed]), np.array([reference.scale]))
        is_rounded = any(interval.holds(value) for _, interval in origins for value in values)
        is_close = bool((abs(claimed - values) <= reference.allowed + self.judge.error * reference.scale).any())
        error = relative_gap(abs(claimed - optimal), reference.scale)
        return Condition("claimed objective", is_rounded or is_close, error)

    def _on_claims(self, facts: dict[str, Any], tests: tuple[Condition, ...], y: Array) -> dict[str, Any]:
        """What changes in a review of an optimal point, if the claims beside it do not hold."""
        doubted = [each for each in tests if each.name.startswith("claimed") and not each.holds]
        if not doubted or facts["verdict"] != Verdict.OPTIMAL:
            return {}
        wrong = [each.name for each in doubted if each.holds is not None]
        if not wrong:
            return {"verdict": Verdict.UNDETERMINED, "summary": "Undetermined: the duals could not be tested."}
        hint = self._duals.hint(y, self.rules.rounding) if "claimed duals" in wrong and self.rules.explain else ""
        grounds = f"Misstated: any values given are optimal, but not the {' or the '.join(wrong)}."
        if self.rules.reveal and "claimed objective" in wrong:
            grounds += f" Of the objective, {best_possible(self.judge)}."
        hint = hint or f"Check the {' and the '.join(wrong)}."
        return {"verdict": Verdict.MISSTATED, "summary": f"{grounds} {hint}", "hint": hint}
