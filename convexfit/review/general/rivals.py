"""What somebody may have solved instead of a cvxpy problem: a term with another weight, or the opposite sense."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cvxpy as cp

from ...certify.certificate import Verdict
from ...linalg.matrices import Array
from ...modeling.atoms import AddExpression
from ...modeling.trees import written
from ..claims import OTHER_WEIGHT, Claim, Explanation, Family
from ..judgement import Judgement
from .judging import ModelJudge
from .solved import Solved, borrowed

MOST_TERMS = 4  # an objective with more is a sum over the data, and no trade-off
WEIGHT_STEP = 0.05


class Variations:
    def __init__(self, judge: ModelJudge) -> None:
        self.judge, self.problem = judge, judge.problem

    def explaining(self, claim: Claim, found: Judgement) -> Explanation:
        if found.verdict == Verdict.INFEASIBLE or self.judge.trouble:
            return Explanation()
        is_near = found.verdict == Verdict.OPTIMAL
        for term, family in self._families:
            weight, likeness = family.fitted(claim)
            if likeness.is_decisive if is_near else likeness.is_hint:
                how = "left out" if weight < OTHER_WEIGHT / 10 else f"multiplied by {weight:.3g}"
                return Explanation(
                    hint=f"It is the optimum with {written(term)} {how}.", is_decisive=likeness.is_decisive
                )
        if not is_near and self._opposite is not None and claim.likeness(self._opposite).is_hint:
            words = "maximises", "minimises"
            did, should = words if self.judge.sense > 0 else reversed(words)
            return Explanation(hint=f"It {did} the objective, where the problem {should} it.")
        return Explanation()

    @cached_property
    def _families(self) -> list[tuple[Any, Family]]:
        """A linear program has none, since its optimum jumps. Of two terms, only their ratio matters."""
        objective = self.problem.objective.expr
        if type(objective) is not AddExpression or objective.is_affine():
            return []
        terms = [each for each in objective.args if not each.is_constant()]
        varied = terms[1:] if len(terms) < 3 else terms if len(terms) <= MOST_TERMS else []
        return [(term, self._family(term)) for term in varied]

    def _family(self, term: Any) -> Family:
        weight, objective = cp.Parameter(nonneg=True), self.problem.objective
        total = sum(weight * each if each is term else each for each in objective.expr.args)
        solved = Solved(type(objective)(total), self.problem.constraints)

        def at(value: float) -> Array | None:
            weight.value = value
            return self._optimum(solved)

        return Family(at, 1.0, WEIGHT_STEP, self.judge.optimum)

    @cached_property
    def _opposite(self) -> Array | None:
        objective = self.problem.objective.expr
        if not objective.is_affine() or objective.is_constant():
            return None
        return self._optimum(Solved(cp.Maximize(self.judge.sense * objective), self.problem.constraints))

    def _optimum(self, solved: Solved) -> Array | None:
        with borrowed(self.problem):
            return self.judge.entries.current() if solved() else None
