"""Least squares, ridge and Tikhonov by formula."""

from __future__ import annotations

from typing import Any

from .conic.scaling import Conditioning
from .data.inputs import prepare
from .errors import SpecError, suggestion
from .fit import Fit
from .linalg.threads import one_pool
from .regression import Regression
from .solvers.base import Clock
from .solvers.closed_form import METHODS, ClosedForm
from .solvers.conic_solver import ConicSolver
from .solvers.strategies import closed_forms
from .solving import search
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
    data = prepare(A, b, weights, checked(spec))
    problem = Regression(spec, data, may_factor=method == "auto" or data.streamed)
    if not problem.has_formula:
        raise SpecError(f"Only squares without constraints have a closed form; got {spec}. Use solve instead.")
    plan = closed_forms(problem.centred()) if method == "auto" else [(ClosedForm(method), Conditioning.COLUMN)]
    advice = "Use solve instead" if method == "auto" else f'The {method} formula is unstable here; use method="auto"'
    return search(problem, [ConicSolver(*each) for each in plan], 1e-8, clock).fit(advice)
