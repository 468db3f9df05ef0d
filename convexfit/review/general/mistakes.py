"""What somebody may have solved instead of a cvxpy problem: a term with another weight, or the opposite sense."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cvxpy as cp

from ...certify.certificate import Verdict
from ...linalg.matrices import Array
from ...modeling.atoms import AddExpression
from ...modeling.trees import written
from ..explanations import Answer, Explanation
from ..judgement import Judgement
from ..weight_path import OTHER_WEIGHT, WEIGHT_STEP, WeightPath
from .judging import ModelJudge
from .solving import ReusedModel

MOST_TERMS = 4  # an objective with more is a sum over the data, and no trade-off
LEFT_OUT = OTHER_WEIGHT / 10  # a term with less weight is said to be left out


class ModelMatcher:
    def __init__(self, judge: ModelJudge) -> None:
        self.judge, self.problem = judge, judge.problem

    def explaining(self, answer: Answer, found: Judgement) -> Explanation:
        if found.verdict == Verdict.INFEASIBLE or self.judge.trouble:
            return Explanation()
        is_near = found.verdict == Verdict.OPTIMAL
        for term, path in self._paths:
            weight, closeness = path.fitted(answer)
            if closeness.is_decisive if is_near else closeness.is_hint:
                how = "left out" if weight < LEFT_OUT else f"multiplied by {weight:.3g}"
                hint = f"It is the optimum with {written(term)} {how}."
                return Explanation(hint=hint, is_decisive=closeness.is_decisive)
        if not is_near and self._opposite is not None and answer.closeness(self._opposite).is_hint:
            words = "maximises", "minimises"
            did, should = words if self.judge.sense > 0 else reversed(words)
            return Explanation(hint=f"It {did} the objective, where the problem {should} it.")
        return Explanation()

    @cached_property
    def _paths(self) -> list[tuple[Any, WeightPath]]:
        """A linear program has none, since its optimum jumps. Of two terms, only their ratio matters."""
        objective = self.problem.objective.expr
        if type(objective) is not AddExpression or objective.is_affine():
            return []
        terms = [each for each in objective.args if not each.is_constant()]
        if len(terms) > MOST_TERMS:
            return []
        varied = terms if len(terms) > 2 else terms[1:]
        return [(term, self._path(term)) for term in varied]

    def _path(self, term: Any) -> WeightPath:
        weight, objective = cp.Parameter(nonneg=True), self.problem.objective
        total = sum(weight * each if each is term else each for each in objective.expr.args)
        model = ReusedModel(self.problem, type(objective)(total))

        def at(value: float) -> Array | None:
            weight.value = value
            return model.optimum()

        return WeightPath(at, 1.0, WEIGHT_STEP, self.judge.optimum)

    @cached_property
    def _opposite(self) -> Array | None:
        objective = self.problem.objective.expr
        if not objective.is_affine() or objective.is_constant():
            return None
        return ReusedModel(self.problem, cp.Maximize(self.judge.sense * objective)).optimum()
