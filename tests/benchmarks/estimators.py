"""The scikit-learn estimators beside scikit-learn's own, on simulated data."""

from functools import partial

import numpy as np

import convexfit as cf

from .harness import race, workload
from .selection import genes


def _race(title, spec, A, b, peer, loss, penalty=lambda x: 0):
    from convexfit.estimators import ConvexRegressor

    def objective(model):
        return loss(b - model.predict(A)) + spec.lam * penalty(model.coef_)

    peers = {f"scikit-learn {type(peer).__name__}": lambda: peer.fit(A, b)}
    race(f"{title}, {len(A)} × {A.shape[1]}", lambda: ConvexRegressor(spec).fit(A, b), peers, objective)


def _squares(v):
    return v @ v


def _sizes(v):
    return abs(v).sum()


@workload
def estimators_fit(rng):
    from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, QuantileRegressor, Ridge

    A, b = genes(rng, 50_000, 50)
    _race("Least squares", cf.l2_regression(intercept=True), A, b, LinearRegression(), _squares)
    _race("Ridge", cf.ridge(10, intercept=True), A, b, Ridge(10), _squares, _squares)
    A, b = genes(rng, 2000, 40)
    _race("L1", cf.l1_regression(intercept=True), A, b, QuantileRegressor(alpha=0), _sizes)
    A, b = genes(rng)
    _race("Lasso", cf.lasso(2, intercept=True), A, b, Lasso(1 / len(b), tol=1e-6, max_iter=100_000), _squares, _sizes)
    A, b = genes(rng, 5000, 500)
    spec, peer = cf.elastic_net(20, 0.5, intercept=True), ElasticNet(15 / len(b), l1_ratio=1 / 3, tol=1e-6)
    _race("Elastic net", spec, A, b, peer, _squares, lambda x: (_sizes(x) + _squares(x)) / 2)


@workload
def estimators_cv(rng):
    from sklearn.linear_model import LassoCV, LassoLarsCV, RidgeCV

    from convexfit.estimators import ConvexRegressorCV

    lasso, lams = ConvexRegressorCV(cf.lasso(intercept=True)), np.geomspace(1e4, 0.01, 100)
    for shape in ((442, 10), (5000, 100)):
        A, b = genes(rng, shape[0], 100)
        A = np.ascontiguousarray(A[:, : shape[1]])
        peers = {f"scikit-learn {peer.__name__}": partial(peer(cv=10).fit, A, b) for peer in (LassoCV, LassoLarsCV)}
        race(f"10-fold lasso, {shape[0]} × {shape[1]}", partial(lasso.fit, A, b), peers)
    ours, peer = ConvexRegressorCV(lams=lams, cv="loo"), RidgeCV(lams)
    race("Leave-one-out ridge, 5000 × 100", partial(ours.fit, A, b), {"scikit-learn RidgeCV": partial(peer.fit, A, b)})
