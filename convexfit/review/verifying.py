"""Is this answer right, and if not, why not?"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..data.inputs import prepare
from ..errors import SpecError
from ..linalg.threads import one_pool
from ..regression import Regression
from ..spec.arguments import brief, checked_tol, flag
from ..spec.model import checked
from .examining import Rules
from .reviews import Review
from .rounding import Rounding
from .specs.examiner import SpecExaminer

NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda self: "…"})()


@one_pool
def verify(
    spec: Any,
    A: Any = NOT_GIVEN,
    b: Any = NOT_GIVEN,
    coef: Any = NOT_GIVEN,
    *,
    intercept: Any = 0.0,
    weights: Any = None,
    duals: Mapping[Any, Any] | None = None,
    objective: Any = None,
    decimals: int | None = None,
    digits: int | None = None,
    tol: float | None = None,
    explain: bool = True,
    reveal: bool = True,
) -> Review:
    """Judge anyone's answer, as `verify(spec, A, b, coef)` or as `verify(problem, {variable: value})`.

    `coef` holds a number for each column, in order or by name. Variables of a cvxpy problem that are left out are
    filled in, and `duals` (by constraint) and `objective` are claims to check as well.

    An answer is optimal if it is any optimum rounded or truncated to `decimals` places or to `digits` significant
    digits. So it is if it is feasible with an objective within the relative `tol` of the best, unless it is plainly
    another model's optimum. `explain=False` skips the search for hints, and `reveal=False` keeps the solution hidden.
    """
    rules = checked_rules(decimals, digits, tol, explain, reveal)
    has_intercept = type(intercept) is not float or intercept != 0
    if not is_problem(spec):
        checked(spec)
        refuse_unused("a spec", duals=duals, objective=objective)
        if any(each is NOT_GIVEN for each in (A, b, coef)):
            raise SpecError("verify needs the data and an answer for a spec. Call verify(spec, A, b, coef).")
        examiner = SpecExaminer(Regression(spec, prepare(A, b, weights, spec)), rules)
        return examiner.review(examiner.answer(coef, intercept) if has_intercept else examiner.read(coef))
    from .general.examiner import ModelExaminer

    refuse_unused("a cvxpy problem", weights=weights, intercept=intercept if has_intercept else None)
    if b is not NOT_GIVEN or coef is not NOT_GIVEN:
        raise SpecError("A cvxpy problem holds its own data. Call verify(problem, {variable: value}).")
    general = ModelExaminer(spec, rules)
    return general.review(general.answer({} if A is NOT_GIVEN else A, duals, objective))


def is_problem(model: Any) -> bool:
    """Whether it is a cvxpy problem, without loading cvxpy to find out."""
    return "cvxpy" in sys.modules and isinstance(model, sys.modules["cvxpy"].Problem)


def checked_rules(decimals: Any, digits: Any, tol: Any, explain: Any, reveal: Any) -> Rules:
    tol = None if tol is None else checked_tol(tol)
    return Rules(Rounding.checked(decimals, digits), tol, flag(explain, "explain"), flag(reveal, "reveal"))


def refuse_unused(kind: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise SpecError(f"{name}= does not apply to {kind}; got {brief(value)}. Leave it out.")
