"""Logistic, hinge and Poisson fits to simulated data, beside scikit-learn and glmnet."""

from functools import partial

import numpy as np
from scipy.special import kl_div
from sklearn import linear_model, svm

import convexfit as cf
from tests.samples import scattered

from .harness import in_r, race, timed, workload


def classes(rng, m, n, signal=2.0):
    A = rng.normal(size=(m, n)) + 0.5 * rng.normal(size=(m, 1))
    score = A[:, :20] @ rng.normal(size=min(n, 20))
    return A, np.sign(signal * score / score.std() + rng.logistic(size=m))


def coef(spec, A, b):
    return lambda: cf.solve(spec, A, b).coef


def peers(kind, A, b, solvers, **options):
    def fitted(solver, tol):
        return np.ravel(kind(fit_intercept=False, solver=solver, tol=tol, max_iter=5000, **options).fit(A, b).coef_)

    return {f"scikit-learn {each}, {tol:g}": partial(fitted, each, tol) for each in solvers for tol in (1e-4, 1e-7)}


def logistic_loss(A, b, x):
    return np.logaddexp(0, -b * (A @ x.T).T).sum(axis=-1)


def sparse_classes(rng):
    A, score = scattered(20_000, 20_000, 1_000_000, rng)
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)  # which liblinear needs
    return A, np.sign(score - np.median(score) + 1e-9)


def shapes(rng):
    sparse = sparse_classes(rng)
    yield from (classes(rng, *shape) for shape in ((500, 20), (300_000, 30), (100, 5000), (4000, 800)))
    yield sparse


@workload
def logistic_ridge(rng):
    for A, b in shapes(rng):
        solvers = ["lbfgs", "newton-cholesky" if A.shape[1] < 100 else "liblinear"]
        race(
            f"logistic ridge, {A.shape[0]:,} × {A.shape[1]:,}",
            coef(cf.Spec(cf.Logistic(), cf.SumSquares(), 0.5), A, b),
            peers(linear_model.LogisticRegression, A, b, solvers),
            lambda x, A=A, b=b: logistic_loss(A, b, x) + x @ x / 2,
        )


@workload
def logistic_lasso(rng):
    for A, b in shapes(rng):
        lam = 0.1 * abs(b @ A).max() / 2
        race(
            f"logistic lasso, {A.shape[0]:,} × {A.shape[1]:,}",
            coef(cf.Spec(cf.Logistic(), cf.Norm1(), lam), A, b),
            peers(linear_model.LogisticRegression, A, b, ["liblinear"], C=1 / lam, l1_ratio=1),
            lambda x, A=A, b=b, lam=lam: logistic_loss(A, b, x) + lam * abs(x).sum(),
        )


@workload
def logistic_lasso_path(rng):
    A, b = classes(rng, 100, 5000)
    lams = abs(b @ A).max() / 2 * np.geomspace(0.99, 0.01, 100)
    grid = f"exp(seq(log({lams[0] / 100}), log({lams[-1] / 100}), length = 100))"
    call = f'glmnet(A, b, "binomial", lambda = {grid}, standardize = FALSE, intercept = FALSE, thresh = 1e-11)'
    race(
        "logistic lasso path, 100 × 5,000",
        lambda: cf.path(cf.Spec(cf.Logistic(), cf.Norm1()), A, b, lams=lams).coefs,
        {"R glmnet": in_r("glmnet", f"{{glmnet.control(fdev = 0, devmax = 1); as.matrix({call}$beta)}}", A, b)},
        lambda X: logistic_loss(A, b, X := X.reshape(100, -1)) + lams * abs(X).sum(axis=1),
    )


@workload
def poisson_counts(rng):
    for m, n in (500, 20), (300_000, 30):
        A = rng.normal(size=(m, n))
        b = rng.poisson(np.exp(A @ rng.normal(0, n**-0.5, n))).astype(float)
        race(
            f"Poisson, {m:,} × {n}",
            coef(cf.Spec(cf.Poisson()), A, b),
            peers(linear_model.PoissonRegressor, A, b, ["lbfgs", "newton-cholesky"], alpha=0),
            lambda x, A=A, b=b: kl_div(b, np.exp(A @ x)).sum(),
        )


@workload
def linear_svm(rng):
    def fitted(A, b, tol):
        return svm.LinearSVC(loss="hinge", fit_intercept=False, tol=tol, max_iter=100_000).fit(A, b).coef_[0]

    dense = [classes(rng, *shape) for shape in ((500, 20), (20_000, 30), (100, 5000), (2000, 4000))]
    for A, b in [*dense, sparse_classes(rng)]:
        race(
            f"linear SVM, {A.shape[0]:,} × {A.shape[1]:,}",
            coef(cf.Spec(cf.Hinge(), cf.SumSquares(), 0.5), A, b),
            {f"scikit-learn LinearSVC, {tol:g}": partial(fitted, A, b, tol) for tol in (1e-4, 1e-6, 1e-8)},
            lambda x, A=A, b=b: np.maximum(1 - b * (A @ x), 0).sum() + x @ x / 2,
        )


@workload
def separation(rng):
    """How long it takes to prove that there is no optimum."""

    def refused(A, b):
        try:
            cf.solve(cf.Spec(cf.Logistic(), intercept=True), A, b)
        except cf.NoOptimumError as error:
            return f"{len(error.columns):,} columns named"
        return "an answer"

    A, b = classes(rng, 200_000, 30)
    rare = np.column_stack([A, (b > 0) & (np.arange(len(b)) < 6)])
    cases = {
        "tall, one rare category": (rare, b),
        "tall, complete": (A, A.sum(axis=1) > 0),
        "wide": classes(rng, 100, 5000),
    }
    for name, data in cases.items():
        run = timed(partial(refused, *data))
        print(f"    {name:<34}{run.seconds * 1e3:>10.2f} ms  {run.result}", flush=True)
