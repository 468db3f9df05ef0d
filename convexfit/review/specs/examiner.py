"""Review answers to a spec. An answer is the coefficients and then the intercept, which is NaN if there is none."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ...certify.certificate import Verdict
from ...linalg.matrices import Array
from ...regression import Regression
from ..coefficients import coefficients, intercept_of, taken_apart
from ..examining import Examiner, Rules
from ..explanations import Answer, Explanation
from ..judgement import DEFAULT_TOLERANCE, Judgement
from ..mistakes.matching import Matcher
from ..reviews import Review
from .judging import SpecJudge


class SpecExaminer(Examiner):
    def __init__(self, problem: Regression, rules: Rules) -> None:
        self.problem, self.rules, self.title = problem, rules, str(problem.spec)

    def answer(self, coef: Any, intercept: Any) -> Array:
        x, c = coefficients(coef, self.problem.data.columns), intercept_of(intercept)
        return np.append(x, c if c or self.problem.spec.intercept else np.nan)

    def read(self, given: Any) -> Array:
        return self.answer(*taken_apart(given, self.problem.data.columns))

    @cached_property
    def judge(self) -> SpecJudge:
        return SpecJudge(self.problem, self.rules.tol or DEFAULT_TOLERANCE)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.judge)

    def explained(self, answer: Answer, found: Judgement) -> Explanation:
        judge, classes = self.judge, self.problem.data.classes
        if self.problem.is_limited:  # the conventions are about λ, which then has no effect
            return Explanation()
        if found.verdict == Verdict.OPTIMAL:
            return self._matcher.overturning(answer, found.gap)
        if classes and not judge.trouble and judge(-answer.z, self.rules.rounding).verdict == Verdict.OPTIMAL:
            swapped = f"It is the optimum with the classes swapped: predictions above 0 must favour {classes[1]!r}."
            return Explanation(hint=swapped)
        has_gap = found.verdict != Verdict.INFEASIBLE and not judge.trouble
        return self._matcher.explaining(answer, found.gap if has_gap else None)

    def review(self, answer: Array) -> Review:
        finding, problem = self.finding(answer), self.problem
        shown = finding.nearest if self.rules.reveal else None
        return Review(
            title=self.title,
            spec=problem.spec,
            names=problem.data.columns.names,
            coef=answer[:-1],
            intercept=0.0 if np.isnan(answer[-1]) else float(answer[-1]),
            optimum=None if shown is None else shown[: problem.p],
            fit=None if shown is None else self.judge.fit,
            matches=finding.explanation.matches,
            **finding.facts(self.judge, self.rules.rounding, self.rules.reveal),
        )
