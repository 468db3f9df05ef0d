"""Least squares, ridge and Tikhonov by formula."""

from __future__ import annotations

from typing import Any

from .engines.choice import Route, formula_routes
from .engines.engine import Clock, Effort
from .engines.formula import METHODS, Formula
from .errors import SpecError, suggestion
from .fit import Fit
from .ledger import Ledger
from .linalg.threads import one_pool
from .problem import Problem
from .problem.data import prepare
from .solving import follow
from .spec.model import Spec, checked


@one_pool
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
    plan = formula_routes(problem) if method == "auto" else [Route(Formula(method), Effort.COLUMN)]
    advice = "Use solve instead" if method == "auto" else f'The {method} formula is unstable here; use method="auto"'
    return follow(plan, Ledger(problem, 1e-8, clock, advice))
