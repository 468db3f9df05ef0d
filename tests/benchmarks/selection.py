"""Paths, cross-validation and the lasso-against-ridge study, on simulated data."""

import numpy as np
import scipy.sparse

import convexfit as cf

from .harness import in_r, race, timed, workload


def genes(rng, m=236, n=8141):
    """Simulated expression levels, driven by a few pathways, and labels of ±1 that depend on 40 genes."""
    pathways = rng.normal(size=(m, 25)) @ (rng.normal(size=(25, n)) * (rng.random((25, n)) < 0.1))
    A = (0.5 * pathways + rng.normal(size=(m, n))) * rng.uniform(0.15, 0.4, n)
    signal = A[:, :40] @ rng.normal(size=40)
    return A, np.where(signal / signal.std() + 0.7 * rng.normal(size=m) > 0, 1.0, -1.0)


def words(rng, m=6000, n=2600):
    """Simulated word counts with Zipf's law, about 12 to a row, and centred ratings."""
    shares = 1 / (np.arange(n) + 30)
    places = rng.integers(0, m, 12 * m, dtype=np.int32), rng.choice(n, 12 * m, p=shares / shares.sum()).astype(np.int32)
    A = scipy.sparse.csc_array((np.ones(12 * m), places), shape=(m, n))
    b = A @ (0.5 * rng.normal(size=n) * (rng.random(n) < 0.2)) + rng.normal(size=m)
    return A, b - b.mean()


def grid(A, b):
    return 2 * abs(b @ A).max() * np.geomspace(1, 0.01, 100)


def objectives(A, b, lams):
    def values(coefs):
        coefs = np.reshape(coefs, (len(lams), -1))
        return ((b[:, None] - A @ coefs.T) ** 2).sum(axis=0) + lams * abs(coefs).sum(axis=1)

    return values


def _dense_path(title, A, b):
    from sklearn.linear_model import lars_path

    lams = grid(A, b)
    alphas = lams / (2 * len(b))

    def lars():
        knots, _, coefs = lars_path(A, b, method="lasso", alpha_min=alphas[-1], max_iter=100_000)
        place = np.interp(-alphas, -knots, np.arange(len(knots)))
        left = np.minimum(place.astype(int), len(knots) - 2)
        return (coefs[:, left] + (place - left) * (coefs[:, left + 1] - coefs[:, left])).T

    listed = ", ".join(map(repr, alphas.tolist()))
    glmnet = f"as.matrix(glmnet(A, b, lambda = c({listed}), standardize = FALSE, intercept = FALSE)$beta)"
    peers = {"scikit-learn lars_path": lars, "R glmnet, default threshold": in_r("glmnet", glmnet, A, b)}
    race(title, lambda: cf.path(cf.lasso(), A, b, lams=lams).coefs, peers, objectives(A, b, lams))


@workload
def path_genes(rng):
    _dense_path("Lasso path, 100 λ, 236 × 8141", *genes(rng))


@workload
def path_large(rng):
    _dense_path("Lasso path, 100 λ, 1000 × 10,000", *genes(rng, 1000, 10_000))


@workload
def path_sparse(rng):
    from sklearn.linear_model import lasso_path

    A, b = words(rng)
    lams = grid(A, b)
    peers = {"scikit-learn lasso_path": lambda: lasso_path(A, b, alphas=lams / (2 * len(b)), tol=1e-9)[1].T}
    title = "Lasso path, 100 λ, sparse 6000 × 2600"
    race(title, lambda: cf.path(cf.lasso(), A, b, lams=lams).coefs, peers, objectives(A, b, lams))


@workload
def path_net(rng):
    from sklearn.linear_model import enet_path

    A, b = genes(rng, 100, 4000)
    lams, spec = grid(A, b) / 0.05, cf.elastic_net(l1_ratio=0.05)

    def objective(coefs):
        return objectives(A, b, 0.05 * lams)(coefs) + 0.95 * lams * (coefs**2).sum(axis=1)

    options = {"alphas": 0.975 * lams / len(b), "l1_ratio": 0.025 / 0.975, "tol": 1e-7}
    peers = {"scikit-learn enet_path": lambda: enet_path(A, b, **options)[1].T}
    title = "Elastic-net path with more non-zeros than rows, 100 λ, 100 × 4000"
    race(title, lambda: cf.path(spec, A, b, lams=lams).coefs, peers, objective)


@workload
def path_general(rng):
    import cvxpy as cp

    A, b = genes(rng, 500, 40)
    spec, lams = cf.Spec(cf.Norm1(), cf.Norm1()), np.geomspace(50, 0.05, 50)

    def parametrised():
        x, lam = cp.Variable(40), cp.Parameter(nonneg=True)
        problem = cp.Problem(cp.Minimize(cp.norm1(b - A @ x) + lam * cp.norm1(x)))
        values = []
        for lam.value in lams:
            problem.solve(solver="CLARABEL")
            values.append(problem.objective.value)
        return values

    title, peers = "Path of an L1 loss with an L1 penalty, 50 λ, 500 × 40", {"cvxpy, λ as a Parameter": parametrised}
    race(title, lambda: cf.path(spec, A, b, lams=lams).objectives, peers, np.array)


@workload
def lasso_cv(rng):
    from sklearn.linear_model import LassoCV, LassoLarsCV
    from sklearn.model_selection import KFold

    A, b = genes(rng, 295)
    folds = KFold(10, shuffle=True, random_state=0)
    peers = {
        "scikit-learn LassoCV": lambda: LassoCV(cv=folds, eps=0.01).fit(A, b),
        "scikit-learn LassoLarsCV": lambda: LassoLarsCV(cv=folds).fit(A, b),
    }
    title = "10-fold lasso cross-validation, 295 × 8141, peers at their default accuracy"
    race(title, lambda: cf.cross_validate(cf.lasso(intercept=True), A, b, folds=folds), peers)


@workload
def ridge_loo(rng):
    from sklearn.linear_model import RidgeCV

    (A, b), lams = genes(rng, 8000, 100), np.geomspace(1e4, 0.01, 100)
    peers = {"scikit-learn RidgeCV": lambda: -RidgeCV(lams).fit(A, b).best_score_}

    def ours():
        return cf.cross_validate(cf.ridge(intercept=True), A, b, lams=lams, folds="loo").scores.min()

    race("Ridge leave-one-out, 100 λ, 8000 × 100", ours, peers, float)


@workload
def study(rng):
    A, b = genes(rng, 295)
    specs = {"lasso": cf.lasso(intercept=True), "ridge": cf.ridge(intercept=True)}
    run = timed(lambda: cf.train_tune_test(specs, A, b))
    print(f"Lasso against ridge, 90 choices, 295 × 8141: {run.seconds:.2f} s\n{run.result}")
