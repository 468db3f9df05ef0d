"""The usual ways to scale an objective, and the libraries that use each.

`verify` reads this table from a parameter α to our λ, and `translate` reads it the other way.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..data.block import Block
from ..data.design import Data
from ..data.survey import survey
from ..spec.losses import Hinge, Logistic, Poisson
from ..spec.model import Spec
from ..spec.term import Term
from ..spec.terms import Huber, Norm1, Quantile, SumSquares


@dataclass(frozen=True)
class Sizes:
    """What conventions divide by."""

    data: Data
    intercept: bool

    @property
    def rows(self) -> int:
        return survey(self.data, self.intercept).rows

    @property
    def m(self) -> float:
        """The number of rows, or their total weight."""
        return survey(self.data, self.intercept).total_weight

    @cached_property
    def mean(self) -> float:
        """Of b, or 0 if there is no intercept."""
        return self.data.fold(partial(_moment, 0.0, 1))[0] / self.m if self.intercept else 0.0

    @cached_property
    def spread(self) -> float:
        """The root mean square of b, about its mean if there is an intercept: glmnet's unit for b."""
        return float(np.sqrt(self.data.fold(partial(_moment, self.mean, 2))[0] / self.m)) or 1.0


def _moment(centre: float, power: int, block: Block) -> tuple[float]:
    return (float(block.weights @ (block.b - centre) ** power),)


class Convention(NamedTuple):
    """loss / (2 if `half`) / (m if `mean`) + α^`power` · penalty, where a squared penalty may be divided further."""

    half: bool = False
    mean: bool = False
    half_square: bool = False
    by_spread: bool = False
    power: float = 1.0

    @property
    def symbol(self) -> str:
        return "C" if self.power == -1 else "α"

    def factor(self, term: Term, sizes: Sizes) -> float:
        """What α^power is multiplied by, for this term, once the loss stands alone."""
        factor = (2 if self.half else 1) * (sizes.m if self.mean else 1.0)
        if isinstance(term, SumSquares):
            factor /= (2 if self.half_square else 1) * (sizes.spread if self.by_spread else 1.0)
        return factor

    def formula(self, spec: Spec) -> str:
        """The objective in this convention, for the terms of this spec."""
        loss = "loss" if spec.loss.is_loss_only else spec.loss.formula("r")
        loss += {(True, True): "/(2m)", (True, False): "/2", (False, True): "/m"}.get((self.half, self.mean), "")
        terms, parts = counted(spec), []
        for term in terms:
            part = f"{term.scale:g} {bare(term)}" if len(terms) > 1 and term.scale != 1 else bare(term)
            if isinstance(term, SumSquares) and self.half_square:
                part += "/(2 sd(b))" if self.by_spread else "/2"
            parts.append(part)
        penalty = parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
        if self.symbol == "C":
            return f"C·{loss} + {penalty}"
        alpha = {1.0: "α", 2.0: "α²", 0.5: "√α "}[self.power]
        return f"{loss} + {alpha}{penalty}"


PLAIN = Convention()
MEAN = Convention(mean=True)
MEAN_HALF_SQUARE = Convention(mean=True, half_square=True)
HALF_MEAN = Convention(half=True, mean=True)
ELASTIC_NET = Convention(half=True, mean=True, half_square=True)
GLMNET = ELASTIC_NET._replace(by_spread=True)
STACKED = Convention(power=2.0)
INVERSE = Convention(half_square=True, power=-1.0)

CONVENTIONS = (
    PLAIN,
    ELASTIC_NET,
    GLMNET,
    Convention(half=True),
    Convention(half_square=True),
    Convention(half=True, half_square=True),
    MEAN,
    MEAN_HALF_SQUARE,
    HALF_MEAN,
    STACKED,
    Convention(half=True, power=2.0),
    Convention(power=0.5),
    INVERSE,
)


class Routine(NamedTuple):
    """A library's routine for one loss and these penalties. Some stop well short of the optimum by default."""

    library: str
    name: str
    loss: type[Term]
    penalties: tuple[str, ...]
    convention: Convention = PLAIN
    stops_early: bool = False


LIBRARIES = {"sklearn": "scikit-learn", "sgd": "scikit-learn", "statsmodels": "statsmodels", "glmnet": "glmnet"}
_PENALISED = ("l1", "l2", "elasticnet")
_ANY = ("none", *_PENALISED)

ROUTINES = (
    Routine("sklearn", "LinearRegression", SumSquares, ("none",)),
    Routine("sklearn", "Ridge", SumSquares, ("l2",)),
    Routine("sklearn", "Lasso", SumSquares, ("l1",), ELASTIC_NET, True),
    Routine("sklearn", "ElasticNet", SumSquares, ("elasticnet",), ELASTIC_NET, True),
    Routine("sklearn", "QuantileRegressor", Quantile, ("none", "l1"), MEAN),
    Routine("sklearn", "QuantileRegressor", Norm1, ("none", "l1"), HALF_MEAN),  # |r| is twice the pinball at ½
    Routine("sklearn", "LogisticRegression", Logistic, _ANY, INVERSE, True),
    Routine("sklearn", "SVC", Hinge, ("l2",), INVERSE, True),  # always with an intercept
    Routine("sklearn", "LinearSVC", Hinge, ("l2",), INVERSE, True),  # which penalises any intercept
    Routine("sklearn", "PoissonRegressor", Poisson, ("none", "l2"), MEAN_HALF_SQUARE, True),
    Routine("sgd", "SGDClassifier", Logistic, _ANY, MEAN_HALF_SQUARE, True),
    Routine("sgd", "SGDClassifier", Hinge, _ANY, MEAN_HALF_SQUARE, True),
    Routine("sgd", "SGDRegressor", SumSquares, _ANY, ELASTIC_NET, True),
    Routine("sgd", "SGDRegressor", Huber, _ANY, ELASTIC_NET, True),
    Routine("sgd", "SGDRegressor", Norm1, _ANY, MEAN_HALF_SQUARE, True),
    Routine("statsmodels", "fit", SumSquares, ("none",)),
    Routine("statsmodels", "fit_regularized", SumSquares, _PENALISED, ELASTIC_NET, True),
    Routine("statsmodels", "QuantReg", Quantile, ("none",)),
    Routine("statsmodels", "QuantReg", Norm1, ("none",)),
    Routine("glmnet", "glmnet", SumSquares, _ANY, GLMNET, True),
    Routine("glmnet", "glmnet", Logistic, _ANY, MEAN_HALF_SQUARE, True),
    Routine("glmnet", "glmnet", Poisson, _ANY, MEAN_HALF_SQUARE, True),
)


def counted(spec: Spec) -> list[Term]:
    """The penalty's terms that add anything to the objective."""
    return [term for term in spec.penalty or () if term.scale and spec.lam]


def bare(term: Term) -> str:
    """A penalty term's formula without its factor."""
    return replace(term, scale=1.0).written()


def family(spec: Spec) -> str | None:
    """The penalty as "none", "l1", "l2" or "elasticnet"; None if it is none of these on all columns alike."""
    terms = counted(spec)
    if any(type(term) not in (Norm1, SumSquares) or term != type(term)(scale=term.scale) for term in terms):
        return None
    kinds = set(map(type, terms))
    if Norm1 in kinds:
        return "elasticnet" if SumSquares in kinds else "l1"
    return "l2" if kinds else "none"


def routines(spec: Spec) -> list[Routine]:
    """The routines that have this spec's loss and penalty."""
    return [each for each in ROUTINES if type(spec.loss) is each.loss and family(spec) in each.penalties]
