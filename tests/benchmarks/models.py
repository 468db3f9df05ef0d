"""Single fits beside the specialists, on simulated data. Every peer is called the way its manual suggests."""

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse as sp
import scipy.sparse.linalg

import convexfit as cf
from tests.samples import correlated

from .harness import in_r, race, workload
from .selection import genes


def with_ones(rng, m, n):
    A, b = correlated(m, n, rng)
    A[:, 0] = 1
    return A, b


def survey_like(rng, m=50_000):
    """Rounded, sorted, skewed and heteroscedastic, with rare categories and a few wild rows."""
    size = np.sort(rng.lognormal(0, 0.6, m)).round(2)
    grades = [np.eye(k)[rng.choice(k, m, p=(p := 0.4 ** np.arange(k)) / p.sum())][:, 1:] for k in (5, 7, 8)]
    sides = (size[:, None] ** (1 / 3) * rng.normal(1, 0.02, (m, 3))).round(2)
    sides[rng.integers(m, size=4), 1] *= 10
    A = np.column_stack([np.ones(m), size, sides, *grades])
    return A, (1000 * size**1.7 * rng.lognormal(A[:, 5:] @ rng.normal(0, 0.1, 17), 0.15)).round()


def through_cvxpy(spec, A, b, solver, **options):
    def call():
        problem = cf.build(spec, A, b)
        problem.solve(solver=solver, **options)
        return problem.var_dict["coef"].value

    return call


def fitted(spec, A, b):
    return lambda: cf.solve(spec, A, b).coef


def pinball_race(title, A, b, tau, slow_peers=True):
    import statsmodels.api as sm

    peers = {
        f"R quantreg {method}": in_r("quantreg", f'rq.fit(A, b, tau = {tau}, method = "{method}")$coefficients', A, b)
        for method in ("fn", "pfn")
    }
    if slow_peers:
        peers["statsmodels QuantReg"] = lambda: sm.QuantReg(b, A).fit(tau).params
    spec = cf.l1_regression() if tau == 0.5 else cf.quantile_regression(tau)
    race(title, fitted(spec, A, b), peers, lambda x: np.maximum(tau * (r := b - A @ x), (tau - 1) * r).sum())


@workload
def l1_tall(rng):
    pinball_race("L1, 200,000 × 20", *with_ones(rng, 200_000, 20), 0.5)


@workload
def l1_awkward(rng):
    pinball_race("L1, 50,000 × 22, ties, rare categories, leverage", *survey_like(rng), 0.5)


@workload
def quantile_tall(rng):
    pinball_race("Quantile 0.9, 200,000 × 20", *with_ones(rng, 200_000, 20), 0.9)


@workload
def l1_small(rng):
    (A, b), spec = with_ones(rng, 315, 6), cf.l1_regression()
    peers = {f"cvxpy {name}": through_cvxpy(spec, A, b, name) for name in ("CLARABEL", "HIGHS")}
    peers["R quantreg br"] = in_r("quantreg", "rq.fit.br(A, b)$coefficients", A, b)
    race("L1, 315 × 6", fitted(spec, A, b), peers, lambda x: abs(b - A @ x).sum())


@workload
def linf_tall(rng):
    A, spec = with_ones(rng, 100_000, 20)[0], cf.linf_regression()
    b = A.sum(axis=1) + rng.uniform(-1, 1, len(A))
    peers = {"cvxpy CLARABEL": through_cvxpy(spec, A, b, "CLARABEL")}
    race("L∞, 100,000 × 20", fitted(spec, A, b), peers, lambda x: abs(b - A @ x).max())


@workload
def huber_tall(rng):
    import statsmodels.api as sm

    A, b = with_ones(rng, 200_000, 20)

    def value_and_gradient(x):
        inner = np.clip(r := b - A @ x, -1, 1)
        return inner @ (2 * r - inner), -2 * (inner @ A)

    peers = {
        "SciPy L-BFGS-B": lambda: (
            scipy.optimize.minimize(value_and_gradient, np.zeros(20), jac=True, method="L-BFGS-B").x
        ),
        "SciPy least_squares": lambda: (
            scipy.optimize.least_squares(lambda x: A @ x - b, np.zeros(20), lambda x: A.copy(), loss="huber").x
        ),
        "statsmodels RLM": lambda: sm.RLM(b, A, sm.robust.norms.HuberT(1)).fit(scale_est=lambda model, r: 1.0).params,
    }
    race("Huber, 200,000 × 20", fitted(cf.Spec(cf.Huber(1)), A, b), peers, lambda x: value_and_gradient(x)[0])


@workload
def least_squares(rng):
    for m, n in ((100_000, 50), (236, 8141)):
        A, b = correlated(m, n, rng)
        peers = {
            name: lambda A=A, b=b, name=name: scipy.linalg.lstsq(A, b, lapack_driver=name)[0]
            for name in ("gelsd", "gelsy")
        }
        objective = lambda x, A=A, b=b: np.sum((b - A @ x) ** 2) + 1e-6 * (x @ x)  # noqa: E731
        race(
            f"Least squares, {m:,} × {n}",
            fitted(cf.l2_regression(), A, b),
            {f"SciPy {k}": v for k, v in peers.items()},
            objective,
        )


@workload
def ridge(rng):
    from sklearn.linear_model import Ridge

    for m, n in ((8000, 100), (236, 8141)):
        A, b = correlated(m, n, rng)
        peers = {"scikit-learn Ridge": lambda A=A, b=b: Ridge(0.01, fit_intercept=False).fit(A, b).coef_}
        objective = lambda x, A=A, b=b: np.sum((b - A @ x) ** 2) + 0.01 * (x @ x)  # noqa: E731
        race(f"Ridge, {m} × {n}", fitted(cf.ridge(0.01), A, b), peers, objective)


@workload
def lasso_single(rng):
    from sklearn.linear_model import Lasso, LassoLars

    A, b = genes(rng)
    lam = 0.1 * abs(b @ A).max()
    alpha = lam / (2 * len(b))
    peers = {
        "scikit-learn LassoLars": lambda: LassoLars(alpha, fit_intercept=False).fit(A, b).coef_,
        "scikit-learn Lasso, tol 1e-7": lambda: Lasso(alpha, fit_intercept=False, tol=1e-7).fit(A, b).coef_,
    }
    race(
        "Lasso, 236 × 8141", fitted(cf.lasso(lam), A, b), peers, lambda x: np.sum((b - A @ x) ** 2) + lam * abs(x).sum()
    )


@workload
def non_negative(rng):
    for m, n in ((20_000, 50), (2000, 1000), (80, 20)):
        A, b = correlated(m, n, rng)
        peers = {
            "SciPy nnls": lambda A=A, b=b: scipy.optimize.nnls(A, b)[0],
            "SciPy lsq_linear": lambda A=A, b=b: scipy.optimize.lsq_linear(A, b, (0, np.inf)).x,
        }
        ours = fitted(cf.l2_regression(constraints=[cf.Bounds(lower=0)]), A, b)
        race(f"Non-negative least squares, {m:,} × {n}", ours, peers, lambda x, A=A, b=b: np.sum((b - A @ x) ** 2))


@workload
def simplex_tall(rng):
    A, b = correlated(20_000, 50, rng)
    spec = cf.l2_regression(constraints=[cf.Bounds(lower=0), cf.SumTo(1)])
    peers = {"cvxpy CLARABEL": through_cvxpy(spec, A, b, "CLARABEL")}

    def objective(x):  # at the nearest point that is truly on the simplex
        return np.sum((b - A @ (x.clip(0) / x.clip(0).sum())) ** 2)

    race("Weights on the simplex, 20,000 × 50", fitted(spec, A, b), peers, objective)


@workload
def smoother(rng):
    from statsmodels.tsa.filters.hp_filter import hpfilter

    n, lam = 100_000, 1e6
    b, A = np.sin(np.linspace(0, 40, n)) + 0.3 * rng.normal(size=n), sp.eye_array(n, format="csr")

    def matrix():
        D = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n))
        return sp.csc_array(A + lam * (D.T @ D))

    def banded():
        H = matrix()
        return scipy.linalg.solveh_banded([np.pad(H.diagonal(k), (k, 0)) for k in (2, 1, 0)], b)

    peers = {
        "statsmodels hpfilter": lambda: hpfilter(b, lam)[1],
        "SciPy spsolve": lambda: scipy.sparse.linalg.spsolve(matrix(), b),
        "SciPy solveh_banded, by hand": banded,
    }
    ours = fitted(cf.tikhonov(lam, cf.Difference(2)), A, b)
    race("Smoother, 100,000 points", ours, peers, lambda x: np.sum((b - x) ** 2) + lam * np.sum(np.diff(x, 2) ** 2))
