"""The terms that are losses only: a limit on the residuals, and functions of η = Ax + c and of a label or a count."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..convex.conjugates import Box
from ..convex.likelihoods import Bernoulli, Counts, Likelihood
from ..errors import SpecError
from .arguments import Array, brief, freeze, number
from .term import Term, term_or_sum
from .terms import Huber, Norm1, Norm2, NormInf, Quantile, SumSquares, rows_times

if TYPE_CHECKING:
    import cvxpy as cp

RESIDUAL_LOSSES = Norm2, SumSquares, Norm1, NormInf, Huber, Quantile


class Within(Term):
    """The constraint term(b − Ax − c) ≤ limit, in the place of a loss. The objective is then the penalty alone."""

    term: Term
    limit: float

    may_be_penalty = False

    def __post_init__(self) -> None:
        super().__post_init__()
        term: Any = term_or_sum(self.term, "Within's term")
        if type(term) not in RESIDUAL_LOSSES or not term.scale:
            names = ", ".join(each.__name__ for each in RESIDUAL_LOSSES)
            raise SpecError(f"Within's term must be one of {names}, with a factor above 0; got {term!r}.")
        if (term.on, term.weights, term.center, term.operator) != (None,) * 4:
            raise SpecError(
                f"Within's term looks at all the residuals as they are; got {term!r}. "
                "To weigh rows, call solve(spec, A, b, weights=…)."
            )
        if self.scale != 1:
            raise SpecError(f"Within is a constraint, so it takes no factor; got {self.scale:g}. Change its limit.")
        freeze(self, limit=number(self.limit, "Within's limit", 0))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        raise SpecError(f"This needs a loss with a value, such as SumSquares; got the constraint {self!r}.")

    def formula(self, v: str) -> str:
        return f"{self.term.written(v)} ≤ {brief(self.limit)}"

    def __repr__(self) -> str:
        return f"Within({self.term!r}, {brief(self.limit)})"


class TargetLoss(Term, ABC):
    """In each method, labels are −1 and +1, and the term's factor is left out."""

    is_loss_only = True
    may_be_penalty = False

    @abstractmethod
    def function(self, b: Array, w: Any) -> Box | Likelihood:
        """On rows with these targets, and with these weights or one weight for all."""

    @abstractmethod
    def expression_at(self, eta: cp.Expression, b: Array, w: Array) -> cp.Expression:
        """As a scalar cvxpy expression."""

    @abstractmethod
    def mean(self, eta: Any) -> Any:
        """The second class's probability, or the rate."""

    @abstractmethod
    def residuals(self, eta: Any, b: Any) -> Any:
        """What `fit.residuals` holds."""

    def value_at(self, eta: Array, b: Array, w: Array) -> Any:
        """At numeric predictions, or at each row of them."""
        function = self.function(b, w)
        with np.errstate(all="ignore"):
            return function.value(-eta if isinstance(function, Likelihood) else b - eta)

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        raise SpecError(f"This needs a loss of the residuals alone, such as SumSquares; got {self!r}.")


class Logistic(TargetLoss):
    """Σ wᵢ log(1 + exp(−yᵢηᵢ)), where any two labels become y = −1, +1 in sorted order."""

    takes_labels = True

    def function(self, b: Array, w: Any) -> Bernoulli:
        return Bernoulli(b, w)

    def expression_at(self, eta: cp.Expression, b: Array, w: Array) -> cp.Expression:
        import cvxpy as cp

        return w @ cp.logistic(cp.multiply(-b, eta))

    def mean(self, eta: Any) -> Any:
        return np.exp(-np.logaddexp(0, -eta))

    def residuals(self, eta: Any, b: Any) -> Any:
        """1 for the second class and 0 for the first, less the second's probability."""
        return b * self.mean(-b * eta)

    def formula(self, v: str) -> str:
        return f"Σ log(1 + exp(−y·({v})))"


class Hinge(TargetLoss):
    """Σ wᵢ max(0, 1 − yᵢηᵢ), with y as for `Logistic`. Under a ridge it is the linear support vector machine."""

    takes_labels = True

    def function(self, b: Array, w: Any) -> Box:
        """1 − yη is y times the residual y − η."""
        return Box(w * np.minimum(b, 0), w * np.maximum(b, 0))

    def expression_at(self, eta: cp.Expression, b: Array, w: Array) -> cp.Expression:
        import cvxpy as cp

        return w @ cp.pos(1 - rows_times(b, eta))

    def mean(self, eta: Any) -> Any:
        raise SpecError('Hinge gives no probabilities; got kind="mean". Use kind="label", or fit cf.Logistic().')

    def residuals(self, eta: Any, b: Any) -> Any:
        return b - eta

    def formula(self, v: str) -> str:
        return f"Σ max(0, 1 − y·({v}))"


class Poisson(TargetLoss):
    """Σ wᵢ (exp ηᵢ − bᵢηᵢ + bᵢ log bᵢ − bᵢ): half the deviance. b ≥ 0 need not be whole."""

    def function(self, b: Array, w: Any) -> Counts:
        return Counts(b, w)

    def expression_at(self, eta: cp.Expression, b: Array, w: Array) -> cp.Expression:
        import cvxpy as cp
        from scipy.special import xlogy

        return w @ cp.exp(eta) - (w * b) @ eta + w @ (xlogy(b, b) - b)

    def mean(self, eta: Any) -> Any:
        return np.exp(eta)

    def residuals(self, eta: Any, b: Any) -> Any:
        return b - self.mean(eta)

    def formula(self, v: str) -> str:
        return f"Σ (exp({v}) − b·({v}) + b log b − b)"
