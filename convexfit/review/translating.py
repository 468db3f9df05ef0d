"""A spec in another library's terms."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..data.block import Block
from ..data.inputs import prepare
from ..data.survey import moments
from ..display import Grid, Shown
from ..errors import DataError, SpecError, listing, require, suggestion
from ..linalg.matrices import EPS, Array, dense, or_one
from ..regression import Regression
from ..spec.arguments import brief
from ..spec.constraints import written
from ..spec.losses import Hinge
from ..spec.model import Spec, checked
from ..spec.terms import Huber, Norm1
from .conventions import LIBRARIES, Routine, Sizes, counted, family, routines

# On dense data, LinearRegression drops the directions whose singular values are under this share of the largest.
SKLEARN_CUTOFF = 1e-6
FINE_CUTOFF = 1e-15  # which drops only rounding errors
GRAM_ROUNDING = 100 * EPS  # of the eigenvalues of a scaled Gram matrix
MOST_COLUMNS_CHECKED = 2000


@dataclass(frozen=True, repr=False)
class Translation(Shown):
    """The call that makes another library minimise a spec's objective.

    `parameters` are the keyword arguments of the routine `name`. `code` is the whole call, for data named A, b and
    weights. The library's own stopping rule is left at its default. If A has categorical columns, the call takes
    `coded` in its place, which is the matrix with their indicators.
    """

    spec: Spec
    library: str
    name: str
    parameters: dict[str, Any]
    code: str
    note: str = ""
    coded: Any = field(default=None, compare=False)

    def estimator(self, **options: Any) -> Any:
        """The unfitted scikit-learn estimator, with any further `options`. For a standardised spec, a pipeline."""
        if LIBRARIES[self.library] != "scikit-learn":
            raise SpecError(f"Only scikit-learn has estimators, and this is for {self.library}. Run its `code`.")
        module = "sklearn.svm" if self.name.endswith("SVC") else "sklearn.linear_model"
        estimator = getattr(require(module, "sklearn", "An estimator"), self.name)(**self.parameters | options)
        if not _is_scaled(self.spec):
            return estimator
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        return make_pipeline(StandardScaler(with_mean=False), estimator)

    def report(self) -> Sequence[str | Grid]:
        title = f"{self.spec}, in {LIBRARIES[self.library]}:"
        return [title, self.code, self.note] if self.note else [title, self.code]


def translate(spec: Spec, A: Any, b: Any, *, to: str, weights: Any = None) -> Translation:
    """The parameters with which "sklearn", "sgd", "statsmodels" or "glmnet" fits this spec to this data.

    They depend on the data, because libraries divide by the number of rows, and glmnet by the spread of b.
    A spec that the library cannot express is a SpecError.
    """
    if A is None:
        raise DataError("Other libraries need A as a matrix; got None. Pass scipy.sparse.eye_array(len(b)).")
    return translate_problem(Regression(checked(spec), prepare(A, b, weights, spec), may_factor=False), to)


def translate_problem(problem: Regression, to: Any) -> Translation:
    library = {"scikit-learn": "sklearn"}.get(str(to).lower(), str(to).lower())
    if library not in LIBRARIES:
        raise SpecError(f"`to` must name a library; got {brief(to)}. {suggestion(to, LIBRARIES)}")
    spec = problem.spec
    unsuited = "LinearSVC" if spec.intercept else "SVC"  # see ROUTINES
    routine = next((each for each in routines(spec) if each.library == library and each.name != unsuited), None)
    if routine is None:
        raise _refusal(library, f"the objective of: {spec}")
    found = _WRITERS[library](problem, routine, *_alpha_and_ratio(problem, routine))
    if _matrix(problem) == "A":
        return found
    note = f"`coded` is this translation's attribute: A with the columns {listing(problem.data.columns.names)}."
    return replace(found, coded=problem.data.A, note=f"{note} {found.note}".strip())


def _alpha_and_ratio(problem: Regression, routine: Routine) -> tuple[float, float]:
    """The weight of the whole penalty in the routine's convention, and the share of ‖x‖₁ in it."""
    spec, sizes = problem.spec, Sizes(problem.data, problem.spec.intercept)
    lam = spec.lam / spec.loss.scale
    if routine.library == "sgd":  # which averages over the rows, whatever their weights
        lam *= sizes.m / _all_rows(problem)
    weights = [(type(term), lam * term.scale / routine.convention.factor(term, sizes)) for term in counted(spec)]
    total = sum(weight for _, weight in weights)
    l1 = sum(weight for kind, weight in weights if kind is Norm1)
    return _tidied(total), _tidied(l1 / total) if l1 else 0.0


def _tidied(value: float) -> float:
    """0.1, and not 0.09999999999999999."""
    return float(f"{value:.15g}")


def _matrix(problem: Regression) -> str:
    """Its name in the call. Given a raw frame, another library would take the label 4 for a number."""
    return "coded" if getattr(problem.data.columns.given, "is_raw", False) else "A"


def _refusal(library: str, what: str) -> SpecError:
    name = "SGDRegressor or SGDClassifier" if library == "sgd" else LIBRARIES[library]
    return SpecError(f"{name} cannot express {what}. Use cf.solve, or cf.build for a cvxpy problem.")


def _all_rows(problem: Regression) -> int:
    """The number of rows that the library is given, with those of weight 0."""
    data = problem.data
    return problem.survey.rows if data.w is None else Sizes(prepare(data.A, data.b), False).rows


def _refuse_columns(problem: Regression, library: str, are_odd: Array, reason: str) -> None:
    """Raise if there is a constant column, or nearly so, that the library treats in its own way."""
    if are_odd.any():
        name = problem.data.columns.names[are_odd.argmax()]
        raise SpecError(
            f"{LIBRARIES[library]} cannot express this fit: {reason.format(repr(name))}. "
            "Leave that column out and give the spec intercept=True, or use cf.solve."
        )


def _check_scaler(problem: Regression, library: str) -> None:
    """StandardScaler gives the scale 1 to a column that it takes for constant, where a spec uses its true spread."""
    means, deviations = moments(problem.data)
    is_unscaled = deviations <= problem.survey.total_weight * EPS * abs(means)
    # Beside an intercept, a constant column's coefficient is 0 at any scale.
    matters = (deviations > 0) if problem.spec.intercept else (means != 0)
    reason = "StandardScaler takes the column {} for constant and leaves it unscaled, which changes its penalty"
    _refuse_columns(problem, library, is_unscaled & matters, reason)


def _centred_gram(centres: Array, block: Block) -> tuple[Array]:
    centred = dense(block.A) - centres
    return ((centred.T * block.weights) @ centred,)


def _needs_finer_cutoff(problem: Regression) -> bool:
    """Whether LinearRegression would drop a real direction of A, as it does when columns differ much in size."""
    if problem.data.sparse or problem.n > MOST_COLUMNS_CHECKED:
        return False
    centres = moments(problem.data)[0] * problem.spec.intercept
    (gram,) = problem.data.fold(partial(_centred_gram, centres))
    lengths = or_one(np.sqrt(gram.diagonal()))
    kept = np.linalg.matrix_rank(gram, rtol=(2 * SKLEARN_CUTOFF) ** 2, hermitian=True)
    return bool(kept < np.linalg.matrix_rank(gram / np.outer(lengths, lengths), rtol=GRAM_ROUNDING, hermitian=True))


def _check_glmnet_columns(problem: Regression) -> None:
    """glmnet drops each column that is constant over all rows, whatever their weights."""
    data, spec = problem.data, problem.spec
    means, deviations = moments(data)
    is_dropped = (deviations if data.w is None else moments(prepare(data.A, data.b))[1]) == 0
    if not spec.intercept or is_dropped.all():
        _refuse_columns(problem, "glmnet", is_dropped & (means != 0), "it drops the constant column {}")
    if spec.standardize:
        reason = "it cannot standardise the column {}, which varies only in rows of weight 0"
        _refuse_columns(problem, "glmnet", (deviations == 0) & ~is_dropped, reason)


def _is_scaled(spec: Spec) -> bool:
    return spec.standardize and bool(counted(spec))


def _bounds(problem: Regression, library: str, takes: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The constraints as a lower and an upper bound on each coefficient, if the library `takes` those."""
    lower, upper = np.full(problem.n, -np.inf), np.full(problem.n, np.inf)
    for limit in problem.limits:
        if limit.range is None or limit.range.view.operator is not None:
            raise _refusal(library, f"the constraint {written(limit.source)}")
        np.maximum.at(lower, limit.range.view.columns, limit.range.lower)
        np.minimum.at(upper, limit.range.view.columns, limit.range.upper)
    if np.isfinite([lower, upper]).any() and not np.all(takes(lower, upper)):
        raise _refusal(library, "the bounds " + ", ".join(map(written, problem.spec.constraints)))
    return lower, upper


def _in_python(value: Any) -> str:
    return 'float("inf")' if value == np.inf else repr(value)


def _arguments(parameters: dict[str, Any], write: Callable[[Any], str] = _in_python) -> str:
    return ", ".join(f"{name}={write(value)}" for name, value in parameters.items())


def _scikit_learn(problem: Regression, routine: Routine, alpha: float, ratio: float) -> Translation:
    spec, name, kind = problem.spec, routine.name, family(problem.spec)
    can_be_positive = name in ("LinearRegression", "Ridge", "Lasso", "ElasticNet")
    lower, _ = _bounds(problem, routine.library, lambda low, high: can_be_positive & (low == 0) & (high == np.inf))
    parameters: dict[str, Any] = {} if name == "LinearRegression" else {"alpha": alpha}
    if routine.convention.symbol == "C":
        parameters = {"C": _tidied(1 / alpha) if alpha else np.inf}
    if name == "LogisticRegression" and ratio:  # liblinear, the other solver for L1, would penalise the intercept
        parameters |= {"l1_ratio": ratio, "solver": "saga"}
    parameters |= {"SVC": {"kernel": "linear"}, "LinearSVC": {"loss": "hinge"}}.get(name, {})
    if name == "LinearRegression" and lower[0] != 0 and _needs_finer_cutoff(problem):
        parameters["tol"] = FINE_CUTOFF
    if kind == "elasticnet":
        parameters["l1_ratio"] = ratio
    if name == "QuantileRegressor":
        parameters["quantile"] = getattr(spec.loss, "tau", 0.5)
    if routine.library == "sgd":
        parameters["penalty"] = None if kind == "none" else kind
        if kind == "none":  # then alpha only sets the step, and a classifier's refuses 0
            del parameters["alpha"]
        if isinstance(spec.loss, Huber):
            parameters |= {"loss": "huber", "epsilon": spec.loss.delta}
        elif isinstance(spec.loss, Norm1):
            parameters |= {"loss": "epsilon_insensitive", "epsilon": 0.0}
        elif spec.loss.takes_labels:
            parameters["loss"] = "hinge" if isinstance(spec.loss, Hinge) else "log_loss"
    parameters |= {} if name == "SVC" else {"fit_intercept": spec.intercept}
    parameters |= {"positive": True} if lower[0] == 0 else {}
    code, steps, note = f"{name}({_arguments(parameters)})", [""], ""
    if _is_scaled(spec):
        _check_scaler(problem, routine.library)
        code = f"make_pipeline(StandardScaler(with_mean=False), {code})"
        steps = ["standardscaler__", f"{name.lower()}__"]
        note = "Divide the last step's coef_ by the scaler's scale_ to get coefficients in your units."
    if parameters.get("solver") == "saga":
        note = f"{note} Before scikit-learn 1.8, add penalty='elasticnet'.".strip()
    weighing = "".join(f", {step}sample_weight=weights" for step in steps if problem.data.w is not None)
    return Translation(spec, routine.library, name, parameters, f"{code}.fit({_matrix(problem)}, b{weighing})", note)


def _statsmodels(problem: Regression, routine: Routine, alpha: float, ratio: float) -> Translation:
    spec, is_weighted = problem.spec, problem.data.w is not None
    _bounds(problem, routine.library, lambda low, high: False)
    matrix = _matrix(problem) + (".toarray()" if problem.data.sparse else "")  # statsmodels takes no sparse matrix
    exog = f"sm.add_constant({matrix}, has_constant='add')" if spec.intercept else matrix
    model = f"sm.WLS(b, {exog}, weights)" if is_weighted else f"sm.OLS(b, {exog})"
    note = "The first of its params is the intercept." if spec.intercept else ""
    parameters: dict[str, Any] = {}
    if routine.name == "QuantReg":
        if is_weighted:
            raise _refusal(routine.library, "row weights in quantile regression")
        parameters = {"q": getattr(spec.loss, "tau", 0.5)}
        code = f"sm.QuantReg(b, {exog}).fit({_arguments(parameters)})"
    elif routine.name == "fit":
        code = f"{model}.fit()"
    elif _is_scaled(spec):
        raise _refusal(routine.library, "a penalty on standardised coefficients")
    else:  # it would penalise the intercept, but takes an α for each column
        each = f"np.r_[0, [{alpha!r}] * {problem.n}]" if spec.intercept else repr(alpha)
        parameters = {"alpha": np.r_[0, [alpha] * problem.n] if spec.intercept else alpha, "L1_wt": ratio}
        code = f"{model}.fit_regularized(alpha={each}, L1_wt={ratio!r})"
        if ratio:
            note = f"{note} On correlated columns it can stop short of the optimum: check it with cf.verify.".strip()
    return Translation(spec, routine.library, routine.name, parameters, code, note)


def _glmnet(problem: Regression, routine: Routine, alpha: float, ratio: float) -> Translation:
    spec = problem.spec
    if problem.n < 2:
        raise _refusal(routine.library, "a fit to one column")
    _check_glmnet_columns(problem)
    limits = _bounds(problem, routine.library, lambda low, high: (low <= 0) & (high >= 0))
    parameters: dict[str, Any] = {"alpha": ratio, "lambda": alpha}
    parameters |= {"intercept": spec.intercept, "standardize": spec.standardize}
    for name, values in zip(("lower.limits", "upper.limits"), limits, strict=True):
        if np.isfinite(values).any():
            parameters[name] = float(values[0]) if (values == values[0]).all() else values.tolist()
    if spec.loss.is_loss_only:
        parameters["family"] = "binomial" if spec.loss.takes_labels else "poisson"
    # R sorts text by its locale, and so might take the other class for the second.
    target = f"b == {_in_r(classes[1])}" if (classes := problem.data.classes) else "b"
    weighing = "" if problem.data.w is None else "weights=weights, "
    code = f"glmnet({_matrix(problem)}, {target}, {weighing}{_arguments(parameters, _in_r)})"
    return Translation(spec, routine.library, routine.name, parameters, code)


def _in_r(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return f"c({', '.join(map(_in_r, value))})"
    return str(value).upper() if isinstance(value, bool) else repr(value).replace("inf", "Inf")


_WRITERS = {"sklearn": _scikit_learn, "sgd": _scikit_learn, "statsmodels": _statsmodels, "glmnet": _glmnet}
