"""A score that the user gives as a function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data.design import Data
from ..data.targets import Classes
from ..errors import SpecError
from ..fit import as_kind, evenly_spaced
from ..linalg.matrices import Array
from ..spec.arguments import brief
from ..spec.losses import Hinge, Poisson
from ..spec.term import Term

SCORES = ("mse", "mae", "error_rate", "auc", "loss")  # the built-in ones
PROBED_ROWS = 1000  # enough to show which way a function points, and quick even if it compares all pairs
SURE_LINK = 5.0  # a probability of 0.993, whose logarithm is finite for either class
LEAST_RATE = 1e-3  # of the mean count; a deviance needs rates above 0


@dataclass(frozen=True)
class OwnScore:
    """The user's function of b and the predictions. It gets b in the user's own `classes`, if there are any."""

    function: Callable[..., Any]
    classes: Classes | None

    def checked(self, loss: Term, data: Data) -> OwnScore:
        if self.accepts("b", "predicted") is False:
            raise SpecError(
                f"A function given as score must take (b, predicted) and return an error; got {brief(self.function)}. "
                "Pass a metric such as mean_absolute_error, and not a scorer."
            )
        b = np.asarray(data.b)
        if self.is_highest_best(loss, b if data.w is None else b[np.asarray(data.w) > 0]):
            raise SpecError(
                f"A function given as score must be lowest for the best; got {self}, which is highest for a perfect "
                'prediction. Pass "mse", "auc" or "error_rate", or turn it round, as in lambda b, p: -r2_score(b, p).'
            )
        return self

    def __str__(self) -> str:
        name = getattr(self.function.func if isinstance(self.function, partial) else self.function, "__name__", "")
        if name in SCORES:  # which must not pass for the built-in score
            return f"{name}()"
        return name if name.isidentifier() else "score"

    @np.errstate(all="ignore")
    def is_highest_best(self, loss: Term, b: Array) -> bool:
        """Whether it scores all but perfect predictions of b higher than the same ones dealt to the wrong rows."""
        b = perfect = np.sort(b)[evenly_spaced(len(b), PROBED_ROWS)].astype(float)
        if loss.takes_labels:
            perfect = SURE_LINK * b
        elif isinstance(loss, Poisson):
            perfect = np.log(b + LEAST_RATE * b.mean())
        try:
            right, wrong = self.of_each(loss, b, None, np.column_stack([perfect, np.roll(perfect, len(b) // 2)]))
        except Exception:  # A function may suit only real folds. If it fails on those too, the error shows there.
            return False
        return right > wrong and not math.isclose(right, wrong)

    def accepts(self, *arguments: Any, **keywords: Any) -> bool | None:
        """None if the function does not say."""
        try:
            inspect.signature(self.function).bind(*arguments, **keywords)
        except TypeError:
            return False
        except ValueError:
            return None
        return True

    def of_each(self, loss: Term, b: Array, w: Array | None, links: Array) -> list[float]:
        """The score of each column of `links`."""
        b = b if self.classes is None else np.array(self.classes)[(b > 0).astype(int)]
        predicted = links if isinstance(loss, Hinge) else as_kind(links, "mean", loss, None)
        weights = {"sample_weight": w} if w is not None and self.accepts(b, b, sample_weight=w) else {}
        return [_one_number(self.function(b.copy(), each, **weights)) for each in predicted.T.copy()]


def _one_number(value: Any) -> float:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or not value > -np.inf:
        raise SpecError(f"The function given as score must return one number, lowest best; got {brief(value)}.")
    return float(value)
