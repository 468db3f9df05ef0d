"""Least squares, ridge and Tikhonov by formula."""

from __future__ import annotations

from typing import Any

from .engines.choice import Route, formula_for
from .engines.conditioning import Effort
from .engines.engine import Clock
from .engines.formula import METHODS, Formula
from .errors import SolveError, SpecError, suggestion
from .fit import Fit
from .problem import Problem
from .problem.data import prepare
from .solving import solve_problem
from .spec.model import Spec, checked


def closed_form(spec: Spec, A: Any, b: Any, *, weights: Any = None, method: str = "auto") -> Fit:
    """The certified Fit by formula, for a squared loss with squared penalties and no constraints.

    | method | formula | forms |
    |---|---|---|
    | "primal" | (AᵀA + λI)⁻¹Aᵀb | n × n |
    | "dual" | Aᵀ(AAᵀ + λI)⁻¹b | m × m |
    | "stacked" | QR of [A; √λ I] | (m + n) × n |
    | "svd" | V diag(s / (s² + λ)) Uᵀb | the smaller side |
    | "auto" | the cheapest that is accurate | the smaller side |
    """
    clock = Clock()
    if method not in METHODS:
        raise SpecError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    data = prepare(A, b, weights)
    problem = Problem(checked(spec), data, reduce=method == "auto" or data.streamed)
    if not problem.has_formula:
        raise SpecError(f"Only squares without constraints have a closed form; got {spec}. Use solve instead.")
    if method == "auto":
        formula = formula_for(problem)
        return solve_problem(
            problem, solver=[Route(formula, Effort.SCALED), Route(formula, Effort.ORTHOGONAL)], clock=clock
        )
    try:
        return solve_problem(problem, solver=[Route(Formula(method), Effort.SCALED)], clock=clock)
    except SolveError as error:
        if "memory" in str(error) or " GB " in str(error):
            raise
        cause = str(error).partition(". Try")[0]
        raise SolveError(
            f'{cause}. The {method} formula is unstable on this data; use method="auto".', error.fit
        ) from None
