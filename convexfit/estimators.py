"""scikit-learn estimators around `solve` and `cross_validate`."""

from __future__ import annotations

from dataclasses import fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .data.alignment import check_order, row_index
from .data.arrays import Named, SparseFrame, is_frame, labelled, unmasked
from .data.frames import is_numeric, noted_categories
from .data.inputs import design_matrix
from .errors import DataError, SpecError, listing, require, suggestion
from .fit import Fit, as_kind, features
from .related import solve_many
from .selection import cross_validate
from .solving import solve
from .spec.columns import Columns
from .spec.labels import is_numbering, labels
from .spec.losses import Logistic, Poisson
from .spec.model import Spec, checked
from .spec.names import categories_of, regrouped
from .spec.presets import l2_regression, ridge
from .spec.terms import SumSquares

if not TYPE_CHECKING:
    require("sklearn", "sklearn", "convexfit.estimators")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_random_state, validate_data

_MATRIX: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": np.float64}
_SCORES = {
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_brier_score": "mse",
    "accuracy": "error_rate",
    "roc_auc": "auc",
}


class _Estimator(BaseEstimator):
    """Each estimator joins a kind of target (`_Regressor`, `_Classifier`) to a way to get λ (`_Given`, `_Tuned`)."""

    spec: Spec | None
    _default: Spec
    coef_: Any
    intercept_: Any
    objective_: Any
    certificate_: Any
    solver_: Any

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `spec__lam`, `spec__loss` and the like give a changed copy of the spec."""
        changes = {key.removeprefix("spec__"): params.pop(key) for key in list(params) if key.startswith("spec__")}
        super().set_params(**params)
        known = [field.name for field in fields(Spec)]
        for name in changes:
            if name not in known:
                raise SpecError(f"A spec has no field {name!r}. {suggestion(name, known)}")
        if not changes:
            return self
        spec = replace(self._spec(), **changes)
        # A search that also varies the penalty may well have "none" among its choices.
        is_never_penalised = spec.penalty is None and "penalty" not in changes and "spec" not in params
        for name in ("lam", "standardize"):
            if is_never_penalised and name in changes:
                raise SpecError(f"spec__{name}={changes[name]!r} has no effect on '{spec}'. Use a spec with a penalty.")
        if "lam" in changes:
            self._give_way_to_spec(changes["lam"], params)
        self.spec = spec
        return self

    def _give_way_to_spec(self, lam: float, params: dict[str, Any]) -> None:
        """Make the next fit use the λ just set by `spec__lam`, or refuse it. `params` were set along with it."""
        raise NotImplementedError

    def _spec(self) -> Spec:
        return self._default if self.spec is None else checked(self.spec)

    def _has_loss(self, kind: type) -> bool:
        """Never raises, as scikit-learn asks for tags and methods before the parameters are checked."""
        return isinstance(getattr(self._default if self.spec is None else self.spec, "loss", None), kind)

    def _validated(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, np.ndarray, Any]:
        X, y = validate_data(self, X, y, **options, **_MATRIX)
        return X, y, None if sample_weight is None else _check_sample_weight(sample_weight, X)

    def _data(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, np.ndarray, Any]:
        # scikit-learn's checks drop masks, the labels of rows, and those of columns unless they are text.
        check_order({"X": X, "y": y, "sample_weight": sample_weight}, axes=[0])
        self._labels, rows = labels(X, 1), row_index(X, y)
        X, y, sample_weight = unmasked(X, "X"), unmasked(y, "y"), unmasked(sample_weight, "sample_weight")
        has_labels = isinstance(X, SparseFrame) or (is_frame(X) and not is_numeric(X))
        values, names = design_matrix(X, intercept=self._spec().intercept) if has_labels else (X, None)
        values, y, weights = self._validated(values, y, sample_weight, **options)
        if has_labels:  # scikit-learn's own attributes describe the columns as they were given
            validate_data(self, X, skip_check_array=True)
        elif self._labels and not is_numbering(self._labels):
            names = regrouped(self._labels, noted_categories(X))
        self.names_ = Columns(values.shape[1], names).names
        if rows is not None:  # for labelled masks among the splits
            import pandas as pd

            y = pd.Series(y, rows) if y.ndim == 1 else pd.DataFrame(y, rows)
        return Named(values, names), y, weights

    def _keep(self, fit: Fit) -> Self:
        """Keep the answer but not the fit, which would carry the training data into every pickle."""
        self.spec_, self.coef_, self.intercept_ = fit.spec, np.array(fit.coef), fit.intercept
        self.objective_, self.certificate_, self.solver_ = fit.objective, fit.certificate, fit.solver
        self.names_ = fit.names or self.names_
        return self

    def _link(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        # An estimator that an earlier release pickled lacks these two.
        fitted, names = getattr(self, "_labels", None), getattr(self, "names_", ())
        if categories_of(names):
            return features(unmasked(X, "X"), len(names), names) @ self.coef_.T + self.intercept_
        if fitted and not hasattr(self, "feature_names_in_") and set(fitted) & set(labels(X, 1) or ()):
            X = labelled(X, "X", fitted).values
        return validate_data(self, unmasked(X, "X"), reset=False, **_MATRIX) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Regressor(RegressorMixin, _Estimator):
    def _validated(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, np.ndarray, Any]:
        if (loss := self._spec().loss).takes_labels:
            name = type(self).__name__
            raise SpecError(
                f"{name} predicts numbers, but {loss!r} is for labels. Use ConvexClassifier or its CV twin."
            )
        return super()._validated(X, y, sample_weight, y_numeric=True, **options)

    def predict(self, X: Any) -> np.ndarray:
        """X @ coef_ + intercept_. For `Poisson` it is the rate, the exponential of that."""
        return as_kind(self._link(X), "mean", self.spec_.loss, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._has_loss(Poisson)
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    _default = Spec(Logistic(), SumSquares(), intercept=True)

    def _validated(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, np.ndarray, Any]:
        if not (loss := self._spec().loss).takes_labels:
            raise SpecError(
                f"{type(self).__name__} needs the loss cf.Logistic() or cf.Hinge(); got {loss!r}. "
                "For numbers, use ConvexRegressor or its CV twin."
            )
        X, y, weights = super()._validated(X, y, sample_weight, **options)
        check_classification_targets(y)
        if len(classes := np.unique(y)) > 2:
            raise DataError(
                f"Only binary classification is supported; y holds {listing(map(repr, classes.tolist()), 5)}. "
                "Wrap the estimator in scikit-learn's OneVsRestClassifier."
            )
        if len(counted := np.unique(y if weights is None else y[weights != 0]).tolist()) == 1:
            raise DataError(f"The rows that count are all of one class, {counted[0]!r}. Give rows of both.")
        self.classes_ = classes
        return X, y, weights

    def _keep(self, fit: Fit) -> Self:
        super()._keep(fit)
        self.coef_, self.intercept_ = self.coef_[None, :], np.array([fit.intercept])  # as in LogisticRegression
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """X @ coef_ + intercept_, which favours `classes_[1]` from 0 up."""
        return self._link(X).ravel()

    def predict(self, X: Any) -> np.ndarray:
        is_second = self.decision_function(X) >= 0
        return self.classes_[is_second.astype(int)]

    @available_if(lambda self: self._has_loss(Logistic))
    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. Only `Logistic` gives probabilities."""
        links = np.outer(self.decision_function(X), [-1, 1])
        return as_kind(links, "mean", self.spec_.loss, None)

    @available_if(lambda self: self._has_loss(Logistic))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return -np.logaddexp(0, np.outer(self.decision_function(X), [1, -1]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class _Given(_Estimator):
    def __init__(
        self,
        spec: Spec | None = None,
        *,
        lam: float | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        time_limit: float | None = None,
    ) -> None:
        self.spec, self.lam, self.solver, self.tol, self.time_limit = spec, lam, solver, tol, time_limit

    def _give_way_to_spec(self, lam: float, params: dict[str, Any]) -> None:
        if params.get("lam") is not None:
            raise SpecError(f"lam={params['lam']!r} and spec__lam={lam!r} both set λ. Give one of them.")
        self.lam = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._spec()
        if self.lam is not None:
            if spec.penalty is None:
                raise SpecError(f"lam={self.lam!r} has no effect on '{spec}'. Use a spec with a penalty.")
            spec = replace(spec, lam=self.lam)
        A, b, weights = self._data(X, y, sample_weight, multi_output=self.__sklearn_tags__().target_tags.multi_output)
        options = {"weights": weights, "solver": self.solver, "tol": self.tol, "time_limit": self.time_limit}
        if b.ndim == 1:
            return self._keep(solve(spec, A, b, **options))
        fits = solve_many(spec, A, b, **options)
        self.spec_, self.coef_, self.intercept_, self.objective_ = spec, fits.coefs, fits.intercepts, fits.objectives
        self.certificate_, self.solver_ = fits.certificates, list(fits.solvers)
        self.names_ = fits[0].names or self.names_
        return self


class _Tuned(_Estimator):
    def __init__(
        self,
        spec: Spec | None = None,
        *,
        lams: Any = None,
        cv: Any = 10,
        scoring: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
    ) -> None:
        self.spec, self.lams, self.cv, self.scoring, self.random_state = spec, lams, cv, scoring, random_state
        self.n_jobs, self.solver, self.tol = n_jobs, solver, tol

    def _give_way_to_spec(self, lam: float, params: dict[str, Any]) -> None:
        raise SpecError(
            f"spec__lam={lam!r} has no effect, as {type(self).__name__} chooses λ itself. "
            f"List the values in `lams`, or search over {type(self).__name__.removesuffix('CV')}."
        )

    def get_metadata_routing(self) -> Any:
        """Ask for `groups` as the splitter does, unless `set_fit_request` has said otherwise."""
        routing = get_routing_for_object(super().get_metadata_routing())  # a copy
        if routing.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups", False)
            routing.fit.add_request(param="groups", alias=wanted)
        return routing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        spec, score = self._spec(), _SCORES.get(str(self.scoring), self.scoring)
        score = "loss" if str(score) == "neg_log_loss" and self._has_loss(Logistic) else score
        if spec.penalty is None:
            twin = type(self).__name__.removesuffix("CV")
            raise SpecError(f"There is no λ to choose, as '{spec}' has no penalty. Add one, or use {twin}.")
        A, b, weights = self._data(X, y, sample_weight, ensure_min_samples=2)
        check_order({"X": X, "y": y, "groups": groups}, axes=[0])
        if groups is not None and (isinstance(self.cv, str) or not hasattr(self.cv, "split")):
            raise SpecError(f"groups need a splitter, such as cv=GroupKFold(5); got cv={self.cv!r}.")
        folds = self.cv if groups is None else list(self.cv.split(X, y, groups))
        folds = 5 if folds is None else folds  # As everywhere in scikit-learn.
        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))
        tuning = {"lams": self.lams, "folds": folds, "score": score, "seed": seed, "n_jobs": self.n_jobs}
        found = cross_validate(spec, A, b, weights=weights, solver=self.solver, tol=self.tol, **tuning)
        self.lam_, self.lam_1se_, self.lams_, self.scores_ = found.lam, found.lam_1se, found.lams, found.scores
        return self._keep(found.fit)


class ConvexRegressor(_Regressor, _Given):
    """Fit a spec, by default least squares with an intercept. `lam`, if given, replaces the spec's λ.

    Setting `spec__lam` clears `lam`, so that a search over either one takes effect.

    After `fit` it has `coef_`, `intercept_`, `objective_`, `certificate_`, `solver_`, `spec_` and `names_`. If y has a
    column for each of several targets, all but the last two have a row or an entry for each.
    """

    _default = l2_regression(intercept=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class ConvexRegressorCV(_Regressor, _Tuned):
    """Choose a spec's λ by `cross_validate` and refit. The default spec is ridge with an intercept.

    `cv` is that function's `folds`, `scoring` its `score`, and `random_state` its `seed`. Beside the attributes of
    `ConvexRegressor`, it has `lam_`, `lam_1se_`, `lams_` and `scores_` (the held-out error for each λ).
    """

    _default = ridge(intercept=True)


class ConvexClassifier(_Classifier, _Given):
    """`ConvexRegressor` for two classes, with the loss `Logistic` or `Hinge`. It also has `classes_`.

    The default spec is the logistic loss + ‖x‖², with an intercept. `coef_` has one row, as in scikit-learn.
    """


class ConvexClassifierCV(_Classifier, _Tuned):
    """`ConvexRegressorCV` for the specs of `ConvexClassifier`. A number of folds is stratified."""
