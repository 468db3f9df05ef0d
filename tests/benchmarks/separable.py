"""Separable penalties and bounds on simulated data: beside the specialists, and each beside the plain lasso."""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp

import convexfit as cf

from .harness import in_r, race, workload
from .peers import installed, loosest
from .selection import genes, objectives

GROUP_SIZE = 8
TIME_LIMIT = 10
CLIFF = 5  # a time this many times the lasso's is marked


def specs(n):
    """Each with an intercept."""
    groups = cf.GroupNorm(np.arange(n).reshape(-1, GROUP_SIZE).tolist())
    signs, box, ridge = cf.Bounds(lower=0), cf.Bounds(lower=-0.3, upper=0.3), 0.2 * cf.SumSquares()
    models = {
        "lasso": (cf.Norm1(), []),
        "non-negative lasso": (cf.Norm1(), [signs]),
        "lasso in a box": (cf.Norm1(), [box]),
        "free columns, signs": (cf.Norm1(on=range(GROUP_SIZE, n)), [signs]),
        "net in a box": (cf.Norm1() + ridge, [box]),
        "non-negative ridge": (cf.SumSquares(), [signs]),
        "groups": (groups, []),
        "groups, signs": (groups, [signs]),
        "groups in a box": (groups, [box]),
        "sparse groups": (0.5 * groups + 0.5 * cf.Norm1(), []),
        "groups and ridge": (groups + ridge, []),
    }
    return {
        name: partial(cf.Spec, cf.SumSquares(), penalty, constraints=bounds, intercept=True)
        for name, (penalty, bounds) in models.items()
    }


def seconds(call):
    start = time.process_time()
    try:
        call(time_limit=TIME_LIMIT)
    except cf.SolveError:
        return np.inf
    return time.process_time() - start


def sweep(name, A, rng):
    m, n = A.shape
    signal = A[:, :40] @ rng.standard_normal(40)
    b, weights = signal + signal.std() * rng.standard_normal(m) / 2 + 3, rng.uniform(0.5, 2, m)
    lams = 2 * abs((weights * (b - b.mean())) @ A).max() * np.geomspace(1, 0.03, 30)
    cf.path(cf.lasso(), A, b, lams=lams)  # so that no import is timed
    print(f"{name}, {m:,} × {n:,}: CPU seconds for one fit, a path, three folds")
    plain = None
    for label, spec in specs(n).items():
        calls = [
            partial(cf.solve, spec(lams[-1]), A, b, weights=weights),
            partial(cf.path, spec(), A, b, weights=weights, lams=lams),
            partial(cf.cross_validate, spec(), A, b, weights=weights, lams=lams, folds=3),
        ]
        times = np.array([seconds(call) for call in calls])
        plain = times if plain is None else plain
        cells = (f"{each:8.3f}{' *' if each > CLIFF * own else '  '}" for each, own in zip(times, plain, strict=True))
        print(f"  {label:<22}", *cells, flush=True)


def correlated(rng, m, n):
    A = rng.standard_normal((m, n))
    A[:, 1:] += 0.7 * A[:, :-1]
    return A


@workload
def separable_wide(rng):
    sweep("Wide", correlated(rng, 150, 6000), rng)


@workload
def separable_square(rng):
    sweep("Square", correlated(rng, 800, 800), rng)


@workload
def separable_tall(rng):
    sweep("Tall", correlated(rng, 10_000, 320), rng)


@workload
def separable_sparse(rng):
    sweep("Sparse", sp.random_array((5000, 12_000), density=0.004, format="csc", rng=rng), rng)


def group_race(title, rng, shares):
    A, b = genes(rng, 120, 12_000)
    A, m = np.asfortranarray(A - A.mean(axis=0)), len(b)
    groups = np.arange(A.shape[1]).reshape(-1, GROUP_SIZE)
    lams = 2 * np.linalg.norm((b @ A)[groups], axis=1).max() * np.asarray(shares)
    spec, alphas = cf.Spec(cf.SumSquares(), cf.GroupNorm(groups.tolist()), lams[0]), lams / (2 * m)

    def ours():
        return cf.path(spec, A, b, lams=lams).coefs if len(lams) > 1 else cf.solve(spec, A, b).coef[None]

    def objective(coefs):
        return ((b - coefs @ A.T) ** 2).sum(axis=1) + lams * np.linalg.norm(coefs[:, groups], axis=2).sum(axis=1)

    def by_celer(tol):
        return celer.celer_path(A, b, "grouplasso", alphas=alphas, groups=GROUP_SIZE, tol=tol)[1].T

    def by_adelie(tol):
        layout = {"groups": groups[:, 0].copy(), "penalty": np.ones(len(groups)), "intercept": False}
        whole_path = {"lmda_path": alphas, "early_exit": False, "progress_bar": False}
        return adelie.grpnet(A, adelie.glm.gaussian(b), tol=tol, **layout, **whole_path).betas.toarray()

    celer, adelie, least = installed("celer"), installed("adelie"), objective(ours())
    peers = {
        "celer": celer and loosest(by_celer, objective, least),
        "adelie": adelie and loosest(by_adelie, objective, least),
    }
    race(f"{title}, 120 × 12,000 in groups of {GROUP_SIZE}", ours, peers, objective)


@workload
def group_single(rng):
    group_race("Group lasso", rng, [0.05])


@workload
def group_path(rng):
    group_race("Group lasso path, 50 λ", rng, np.geomspace(1, 0.02, 50))


@workload
def nonnegative_path(rng):
    A, b = genes(rng, 80, 7000)
    lams, spec = 2 * (b @ A).max() * np.geomspace(0.99, 0.01, 100), cf.lasso(constraints=cf.Bounds(lower=0))
    listed = ", ".join(map(repr, (lams / (2 * len(b))).tolist()))
    options = f"lambda = c({listed}), lower.limits = 0, standardize = FALSE, intercept = FALSE, maxit = 1e7"
    peers = {
        f"R glmnet, threshold {tol}": in_r("glmnet", f"as.matrix(glmnet(A, b, {options}, thresh = {tol})$beta)", A, b)
        for tol in (1e-7, 1e-10, 1e-12)
    }
    title = "Non-negative lasso path, 100 λ, 80 × 7000"
    race(title, lambda: cf.path(spec, A, b, lams=lams).coefs, peers, objectives(A, b, lams))


@workload
def net_tall(rng):
    from sklearn.linear_model import ElasticNet

    m, n = 20_000, 500
    for name, A in ("independent", rng.standard_normal((m, n))), ("correlated", correlated(rng, m, n)):
        A = np.asfortranarray(A)
        b = A[:, ::20] @ rng.standard_normal(25) + 3 * rng.standard_normal(m)
        l1, l2 = 0.05 * abs(b @ A).max() * np.array([0.8, 0.2])
        net = partial(ElasticNet, (l1 + 2 * l2) / (2 * m), l1_ratio=l1 / (l1 + 2 * l2), fit_intercept=False)

        def ours(A=A, b=b, lam=l1 + l2):
            return cf.solve(cf.elastic_net(lam, 0.8), A, b).coef

        def objective(x, A=A, b=b, l1=l1, l2=l2):
            return np.sum((b - A @ x) ** 2) + l1 * abs(x).sum() + l2 * (x @ x)

        peer = loosest(lambda tol, A=A, b=b, net=net: net(tol=tol).fit(A, b).coef_, objective, objective(ours()))
        race(f"Elastic net, {m:,} × {n}, {name} columns", ours, {"scikit-learn": peer}, objective)
