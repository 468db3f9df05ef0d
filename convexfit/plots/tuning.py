"""The curves from which λ is chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..linalg.matrices import Array
from ..spec.arguments import number
from ..spec.sparsity import NONZEROS
from .canvas import axes, label_of, lam_axis, thin_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..selection import CrossValidation, Path

_SCORES = {"mse": "mean squared error", "mae": "mean absolute error", "error_rate": "error rate", "auc": "AUC"}
LINEAR_RANGE = 30  # over a wider ratio of scores, the valley is too flat to see without a log scale


def residual_against_norm(path: Path, A: Any = None, b: Any = None, ax: Axes | None = None) -> Axes:
    """The squared residual against ‖x‖₁, on the training rows and on any held-out rows A and b."""
    ax = axes(ax, "‖x‖₁", _of("squared residual", path.target) if path.target else "squared residual ‖b − Ax‖²")
    return _trade_off(ax, path, abs(path.coefs).sum(axis=1), path.squared_residuals, A, b)


def error_against_sparsity(
    path: Path, A: Any = None, b: Any = None, ax: Axes | None = None, *, threshold: float = 1e-5
) -> Axes:
    """The error rate against the count of |xᵢ| > threshold, on the training rows and on any held-out A and b."""
    counts = path.nonzeros(threshold)
    counted = "coefficients with |xᵢ|" if path.sparsity is NONZEROS else f"{path.sparsity.noun}, of size"
    ax = axes(ax, f"number of {counted} > {number(threshold, 'threshold'):g}", _of("error rate", path.target))
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _trade_off(ax, path, counts, path.error_rates, A, b)


def _of(measure: str, target: str | None) -> str:
    return f"{measure} of {label_of(target)}" if target else measure


def _trade_off(ax: Axes, path: Path, x: Array, measure: Any, A: Any, b: Any) -> Axes:
    order = np.argsort(-path.lams)
    ax.plot(x[order], measure()[order], ".-", markersize=4, label="training rows")
    if A is not None or b is not None:
        ax.plot(x[order], measure(A, b)[order], ".-", markersize=4, label="held-out rows")
    ax.legend()
    return ax


def cv_curve(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """The held-out score against λ, with a band of one standard error and the two chosen λ."""
    own_loss = f"{type(result.fit.spec.loss).__name__} loss"
    score = own_loss if result.score == "loss" else _SCORES.get(result.score, label_of(result.score))
    ax = axes(ax, "λ", _of(f"held-out {score}", result.fit.target))
    ax.set_title(result.folds if result.lam_matters else f"{result.folds}: λ has no effect", fontsize="medium")
    if result.fit.spec.penalty is None:
        ax.errorbar([0], result.scores, result.standard_errors, fmt="o", capsize=4)
        ax.set(xlabel="", xticks=[0], xticklabels=["no penalty"])
        return ax
    order = np.argsort(result.lams)
    order = order[np.isfinite(result.scores[order])]
    lams, scores, errors = result.lams[order], result.scores[order], result.standard_errors[order]
    lam_axis(ax, lams)
    (line,) = ax.plot(lams, scores, ".-", markersize=4)
    ax.fill_between(
        lams, scores - errors, scores + errors, color=line.get_color(), alpha=0.2, label="± 1 standard error"
    )
    ax.axvline(result.lam, color="black", linestyle="--", linewidth=1, label=f"best λ = {result.lam:.3g}")
    ax.axvline(result.lam_1se, color="black", linestyle=":", linewidth=1, label=f"one-s.e. λ = {result.lam_1se:.3g}")
    if result.score != "auc" and 0 < LINEAR_RANGE * scores.min() < scores.max():
        ax.set_yscale("log")
    ax.legend()
    return ax


def l_curve(path: Path, ax: Axes | None = None) -> Axes:
    """The penalty against the loss, both on log scales, with the corner marked."""
    ax = axes(ax, "loss", "penalty, without λ")
    order = np.argsort(path.lams)
    order = order[(path.losses[order] > 0) & (path.penalties[order] > 0)]
    if len(order):
        ax.loglog(path.losses[order], path.penalties[order], ".-", markersize=4)
        thin_ticks(ax.xaxis)
        if np.count_nonzero(np.unique(path.lams[order])) < 3 or (corner := path.corner()) <= path.lams[order[0]]:
            ax.set_title("This curve has no corner", fontsize="medium")
            return ax
        at = order[np.argmin(abs(path.lams[order] - corner))]
        ax.plot(path.losses[at], path.penalties[at], "o", color="tab:red", label=f"corner, λ = {corner:.3g}")
        ax.legend()
    return ax
