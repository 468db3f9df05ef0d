"""scikit-learn's estimator for a spec, as one more solver."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import SpecError
from ..linalg.matrices import dense
from ..quiet import quietly
from ..review.translating import translate_problem
from .case import Case, timed_call
from .entries import Entry
from .rows import Row
from .specs import SpecCase, iterations_of


def check_estimator(case: Case, entry: Entry) -> None:
    """Refuse an unknown option. Which are known depends on the estimator, and so on the spec."""
    try:
        with suppress(SpecError):  # no estimator suits the spec, as the row will say
            if isinstance(case, SpecCase):
                _estimator(case, entry, None)
    except TypeError as error:
        raise SpecError(f"{entry.name} refuses the options {entry.options!r}: {error}. Use its own names.") from None


def estimated(case: Case, entry: Entry, accuracy: float | None) -> Row:
    from sklearn.exceptions import ConvergenceWarning

    if not isinstance(case, SpecCase):
        raise SpecError(f"{entry.name} takes a spec with its data, not a cvxpy problem.")
    block = case.problem.data.block
    A, b = block.A.copy(), block.b.copy()  # which options such as copy_X=False let it overwrite
    model, settings = _estimator(case, entry, accuracy)
    steps = dict(getattr(model, "steps", ()))
    weighing = {f"{step}__sample_weight": block.w for step in steps} or {"sample_weight": block.w}

    def read(_: Any) -> Row:
        last, scale = (model[-1], model[0].scale_) if steps else (model, 1.0)
        point = np.append(dense(last.coef_) / scale, np.ravel(last.intercept_)[: case.spec.intercept])
        is_cut_short = any(issubclass(each.category, ConvergenceWarning) for each in caught)
        return Row(status="user_limit" if is_cut_short else "optimal", iterations=iterations_of(last), point=point)

    with quietly(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        row = timed_call(lambda: model.fit(A, b, **weighing), read)
    return replace(row, settings=settings)


def _estimator(case: SpecCase, entry: Entry, accuracy: float | None) -> tuple[Any, dict[str, Any]]:
    """The unfitted estimator, and its settings beyond those that state the problem."""
    translation = translate_problem(case.problem, entry.name)
    settings: dict[str, Any] = {}
    if entry.name == "sgd" or case.spec.loss.takes_labels:
        settings["random_state"] = 0
    # The first one's `tol` is a cut-off for singular values, and the second has none.
    if accuracy is not None and translation.name not in ("LinearRegression", "QuantileRegressor"):
        settings["tol"] = accuracy
    settings |= entry.options
    return translation.estimator(**settings), settings
