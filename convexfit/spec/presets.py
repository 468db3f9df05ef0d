"""The usual models by name. Each returns a Spec, and takes Spec's `constraints`, `intercept` and `standardize`."""

from __future__ import annotations

from typing import Any, TypedDict, Unpack

from ..errors import SpecError, suggestion
from .arguments import number
from .losses import Within
from .model import Spec
from .term import Sum, Term
from .terms import Norm1, Norm2, NormInf, Quantile, SumSquares


class Options(TypedDict, total=False):
    constraints: Any
    intercept: bool
    standardize: bool


def _preset(loss: Term, options: Options, penalty: Term | Sum | None = None, lam: float = 1.0) -> Spec:
    for key in options:
        if key not in Options.__annotations__:
            raise SpecError(f"This preset takes no {key!r}. {suggestion(key, Options.__annotations__)}")
    return Spec(loss, penalty, lam, **options)


def l1_regression(**options: Unpack[Options]) -> Spec:
    """‖r‖₁: least absolute deviations, which outliers in b barely move."""
    return _preset(Norm1(), options)


def l2_regression(**options: Unpack[Options]) -> Spec:
    """‖r‖²: least squares."""
    return _preset(SumSquares(), options)


def linf_regression(**options: Unpack[Options]) -> Spec:
    """‖r‖∞: the smallest worst error."""
    return _preset(NormInf(), options)


def quantile_regression(tau: float, **options: Unpack[Options]) -> Spec:
    """Σ max(τr, (τ − 1)r): the fit below which a share τ of the rows lies."""
    return _preset(Quantile(tau), options)


def ridge(lam: float = 1.0, **options: Unpack[Options]) -> Spec:
    """‖r‖² + lam ‖x‖²."""
    return _preset(SumSquares(), options, SumSquares(), lam)


def lasso(lam: float = 1.0, **options: Unpack[Options]) -> Spec:
    """‖r‖² + lam ‖x‖₁."""
    return _preset(SumSquares(), options, Norm1(), lam)


def elastic_net(lam: float = 1.0, l1_ratio: float = 0.5, **options: Unpack[Options]) -> Spec:
    """‖r‖² + lam (ρ ‖x‖₁ + (1 − ρ) ‖x‖²), with ρ = l1_ratio."""
    ratio = number(l1_ratio, "l1_ratio", 0, 1)
    return _preset(SumSquares(), options, ratio * Norm1() + (1 - ratio) * SumSquares(), lam)


def tikhonov(lam: float, operator: Any, **options: Unpack[Options]) -> Spec:
    """‖r‖² + lam ‖operator @ x‖²."""
    return _preset(SumSquares(), options, SumSquares(operator=operator), lam)


def basis_pursuit(noise: float = 0.0, **options: Unpack[Options]) -> Spec:
    """‖x‖₁ subject to ‖r‖₂ ≤ noise: the sparse solution of a system with more columns than rows."""
    return _preset(Within(Norm2(), number(noise, "noise", 0)), options, Norm1())
