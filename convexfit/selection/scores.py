"""Scores of predictions. Each is a mean over rows, weighted by the row weights; lower is better.

So "auc" is measured as 1 − AUC, a mean over pairs of rows, and `as_reported` turns it round.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..data.arrays import check_finite
from ..data.block import Block
from ..data.design import Data
from ..errors import DataError, SpecError, listing, suggestion
from ..fit import predictions
from ..linalg.matrices import Array, is_dense
from ..spec.arguments import brief
from ..spec.losses import Hinge, TargetLoss
from ..spec.term import Term
from ..spec.terms import Norm2, NormInf, SumSquares
from .own_score import SCORES, OwnScore

MOST_RANKED = 1 << 24  # predictions that are in memory at once, to be sorted
MOST_SUMMED, FEWEST_ROWS = 1 << 20, 256  # predictions that are summed at once, and rows that make a product worth it


Score: TypeAlias = str | OwnScore


def checked_score(score: Any, loss: Term, data: Data) -> Score:
    """By default it is the loss itself, or "mse" if that depends only on the sum of squares."""
    if callable(score):
        return OwnScore(score, data.classes).checked(loss, data)
    if score is None:
        return "mse" if type(loss) in (SumSquares, Norm2) else "loss"
    if not isinstance(score, str) or score not in SCORES:
        raise SpecError(f"There is no score {brief(score)}. {suggestion(score, SCORES)}")
    if score in ("mse", "mae") and isinstance(loss, Hinge):
        raise SpecError(f'Hinge gives no probabilities to score by {score!r}. Use "loss", "auc" or "error_rate".')
    return score


def as_reported(score: Score, measured: Array) -> Array:
    return 1 - measured if score == "auc" else measured


def with_standard_error(mean: Array, variance: Array, count: int) -> Array:
    freedom = count - 1 if count > 1 else np.nan  # one fold shows no spread
    return np.array([mean, np.sqrt(np.maximum(variance, 0) / freedom)])


def check_targets(score: Score | None, b: Array) -> None:
    """Of all the rows that count."""
    if score == "error_rate":
        check_labels(b)
    if score == "auc" and len(found := np.unique(b)) != 2:
        raise DataError(f"An AUC needs b to hold two classes; got {listing(found, 4)}. Use another score.")


def row_scores(score: str, loss: Term, b: Array, residuals: Array) -> Array:
    """Each row's part in `mse`, `mae` or `error_rate`, with a column per λ. For `loss`, it must be the squared one."""
    if score == "error_rate":
        check_labels(b)
        # A prediction of exactly 0 is a vote for +1.
        return (residuals <= b[:, None]) != (b > 0)[:, None]
    if score == "mae":
        return abs(residuals)
    return residuals**2 * loss.scale if score == "loss" else residuals**2


def check_labels(b: Array) -> None:
    if len(odd := b[abs(b) != 1]):
        raise DataError(
            f"An error rate needs b to hold only −1 and +1; got {odd[0]:g}. "
            "Recode the classes, as with numpy.where(b > 0, 1, -1), fit cf.Logistic(), or use another score."
        )


@np.errstate(over="ignore")  # a rate far outside the training rows may be infinite
def _totals(scores: Sequence[Score], loss: Term, coefs: Array, intercepts: Array, block: Block) -> Array:
    """A row for each score and one for the weight. The loss is the one that is not a plain sum."""
    totals = np.zeros((len(scores) + 1, len(coefs)))
    A = block.A if is_dense(block.A) else block.A.tocsr()
    step = max(FEWEST_ROWS, MOST_SUMMED // len(coefs))
    for start in range(0, len(block.b), step):
        rows = slice(start, start + step)
        check_finite(A[rows], "A", None, block.first + start)
        b, w, predicted = block.b[rows], block.weights[rows], predictions(A[rows], coefs, intercepts)
        residuals = loss.residuals(predicted, b[:, None]) if isinstance(loss, TargetLoss) else b[:, None] - predicted
        part = np.empty_like(totals)
        for i, score in enumerate(scores):
            if score == "auc" or isinstance(score, OwnScore):  # which are no sums over rows
                part[i] = 0
            elif score == "loss" and isinstance(loss, TargetLoss):
                part[i] = np.nan_to_num(loss.value_at(predicted.T, b, w), nan=np.inf, posinf=np.inf)
            elif score == "loss":
                part[i] = [loss.value(r, w) for r in np.ascontiguousarray(residuals.T)]
            else:  # the signs, because b − (b − p) loses a tiny p
                seen = b[:, None] - np.sign(predicted) if score == "error_rate" else residuals
                part[i] = w @ row_scores(score, loss, b, seen)
        part[-1] = w.sum()
        totals = _merge(scores, loss, totals, part) if start else part
    return totals


def _merge(scores: Sequence[Score], loss: Term, first: Array, second: Array) -> Array:
    merged = first + second
    if "loss" in scores and isinstance(loss, Norm2 | NormInf):
        i = scores.index("loss")
        merged[i] = np.hypot(first[i], second[i]) if isinstance(loss, Norm2) else np.maximum(first[i], second[i])
    return merged


def measure(scores: Sequence[Score], loss: Term, data: Data, coefs: Array, intercepts: Array) -> Array:
    """A row for each score, and a last one that holds the total weight; a column for each point."""
    table = data.fold(partial(_totals, scores, loss, coefs, intercepts), partial(_merge, scores, loss))
    for i, score in enumerate(scores):
        if isinstance(score, OwnScore):
            table[i] = _on_all_rows(partial(score.of_each, loss), data, coefs, intercepts)
        elif score == "auc":
            table[i] = _on_all_rows(_misranked, data, coefs, intercepts)
        elif score != "loss":
            table[i] /= table[-1]
        elif isinstance(loss, NormInf):  # a worst row is no sum
            table[i] *= loss.scale
        else:  # a length grows with the root of the weight
            table[i] *= loss.scale / (np.sqrt(table[-1]) if isinstance(loss, Norm2) else table[-1])
    return table


def _on_all_rows(score: Callable[..., list[float]], data: Data, coefs: Array, intercepts: Array) -> list[float]:
    """score(b, w, predictions) for each point. It takes a pass for as many points as MOST_RANKED allows."""
    step, found = MOST_RANKED // len(data.b) + 1, []
    for start in range(0, len(coefs), step):
        points = slice(start, start + step)
        parts = data.fold(partial(_predicted, coefs[points], intercepts[points]), list.__add__)
        b, w, predicted = map(np.concatenate, zip(*parts, strict=True))
        found += score(b, None if data.w is None else w, predicted)
    return found


def _misranked(b: Array, w: Array | None, predicted: Array) -> list[float]:
    """1 − AUC for each column."""
    is_second, w = b > b.min(), np.ones(len(b)) if w is None else w
    return [_misranked_share(each, w * ~is_second, w * is_second) for each in predicted.T]


def _predicted(coefs: Array, intercepts: Array, block: Block) -> list[tuple[Array, Array, Array]]:
    return [(block.b, block.weights, predictions(block.A, coefs, intercepts))]


def _misranked_share(predicted: Array, first: Array, second: Array) -> float:
    """Of all pairs with a row of each class, given the rows' weights in each. A tie counts half (Mann–Whitney)."""
    ranks = np.unique(predicted, return_inverse=True)[1]
    first, second = (np.bincount(ranks, each) / each.sum() for each in (first, second))
    return float(first @ (np.cumsum(second) - second / 2))
