"""Review answers to a spec. An answer is the coefficients and then the intercept, which is NaN if there is none."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..certify.certificate import Verdict
from ..linalg.matrices import Array, or_one
from ..regression import Regression
from .claims import Claim, Explanation
from .coefficients import coefficients, intercept_of, taken_apart
from .examining import DEFAULT_TOLERANCE, Examiner, Rules
from .judgement import Breach, Judgement
from .judging import Judge
from .matching import Conventions
from .reviews import Review
from .rounding import Rounding

# An intercept that moves the predictions by less than this share of their terms is a rounding error.
NO_INTERCEPT = 1e-14


class SpecExaminer(Examiner):
    def __init__(self, problem: Regression, rules: Rules) -> None:
        self.problem, self.rules, self.title = problem, rules, str(problem.spec)

    def answer(self, coef: Any, intercept: Any) -> Array:
        x, c = coefficients(coef, self.problem.data.columns), intercept_of(intercept)
        return np.append(x, c if c or self.problem.spec.intercept else np.nan)

    def read(self, given: Any) -> Array:
        return self.answer(*taken_apart(given, self.problem.data.columns))

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.problem, self.rules.tol or DEFAULT_TOLERANCE)

    @property
    def trouble(self) -> Exception | None:
        return self._judge.trouble

    @cached_property
    def optimum(self) -> Array:
        return self._padded(self._judge.optimum)

    @cached_property
    def best(self) -> str:
        assert self._judge.fit is not None
        return f"the least possible is {self._judge.fit.objective:.10g}"

    @cached_property
    def weights(self) -> Array:
        survey, n = self.problem.survey, self.problem.n
        lengths = survey.lengths[:n]
        return np.append(np.where(lengths > 0, lengths, or_one(lengths.max())), np.sqrt(survey.total_weight))

    def _padded(self, point: Array) -> Array:
        return point if self.problem.spec.intercept else np.append(point, 0.0)

    def judged(self, z: Array, rounding: Rounding) -> Judgement:
        """A spec without an intercept holds it at 0. If the answer's is not, the objective is its coefficients'."""
        problem = self.problem
        found, stray = self._judge(z[: problem.p], rounding), 0.0 if problem.spec.intercept else abs(z[-1])
        if not stray > 0 or stray * self.weights[-1] <= NO_INTERCEPT * problem.size(self._judge.optimum):
            return found
        breach = Breach("intercept = 0 (the spec has none)", stray)
        return found._replace(verdict=Verdict.INFEASIBLE, breaches=(breach, *found.breaches), cut="")

    def nearest(self, z: Array) -> Array:
        return self._padded(self._judge.nearest(z[: self.problem.p]))

    @cached_property
    def _conventions(self) -> Conventions:
        return Conventions(self._judge)

    def explained(self, claim: Claim, found: Judgement) -> Explanation:
        if self.problem.is_limited:  # the conventions are about λ, which then has no effect
            return Explanation()
        if found.verdict == Verdict.OPTIMAL:
            return self._conventions.overturning(claim, found.gap)
        classes = self.problem.data.classes
        if classes and not self.trouble and self.judged(-claim.z, self.rules.rounding).verdict == Verdict.OPTIMAL:
            swapped = f"It is the optimum with the classes swapped: predictions above 0 must favour {classes[1]!r}."
            return Explanation(hint=swapped)
        return self._conventions.explaining(claim, found.gap, found.verdict != Verdict.INFEASIBLE and not self.trouble)

    def review(self, answer: Array) -> Review:
        finding, problem = self.finding(answer), self.problem
        is_shown = self.rules.reveal and finding.nearest is not None
        return Review(
            title=self.title,
            spec=problem.spec,
            names=problem.data.columns.names,
            coef=answer[:-1],
            intercept=0.0 if np.isnan(answer[-1]) else float(answer[-1]),
            optimum=finding.nearest[: problem.p] if is_shown else None,  # type: ignore[index]
            fit=self._judge.fit if is_shown else None,
            matches=finding.explanation.matches,
            **self.facts(finding),
        )
