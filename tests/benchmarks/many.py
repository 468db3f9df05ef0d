"""Many related fits beside the tool that one would otherwise take, and how often the bootstrap's intervals cover."""

import numpy as np
import scipy.optimize
import statsmodels.api as sm
from sklearn.linear_model import Ridge

import convexfit as cf
from tests.samples import correlated

from .harness import in_r, race, workload

SIMPLEX = [cf.Bounds(lower=0), cf.SumTo(1)]


@workload
def many_spectra(rng):
    bands = np.exp(-0.5 * ((np.arange(200)[:, None] - np.linspace(15, 185, 10)) / 12) ** 2)
    spectra = bands @ rng.dirichlet(np.full(10, 0.3), 8000).T + 0.01 * rng.normal(size=(200, 8000))
    race(
        "Non-negative, 8,000 targets on 200 × 10",
        lambda: cf.solve_many(cf.l2_regression(constraints=SIMPLEX[0]), bands, spectra).coefs,
        {"a loop over SciPy nnls": lambda: np.array([scipy.optimize.nnls(bands, each)[0] for each in spectra.T])},
        lambda X: np.square(spectra - bands @ X.T).sum(axis=0),
    )


@workload
def many_windows(rng):
    import daqp

    A, _ = correlated(3100, 8, rng)
    b, windows = A @ rng.dirichlet(np.ones(8)) + rng.normal(size=3100) / 3, [slice(i, i + 100) for i in range(3000)]
    upper, lower, kinds = np.r_[np.full(8, np.inf), 1], np.eye(9)[8], 5 * np.eye(9, dtype=np.intc)[8]

    def one(rows):
        return daqp.solve(A[rows].T @ A[rows], -b[rows] @ A[rows], np.ones((1, 8)), upper, lower, kinds)[0]

    race(
        "On the simplex, 3,000 windows of 100 × 8",
        lambda: cf.solve_many(cf.l2_regression(constraints=SIMPLEX), A, b, rows=windows).coefs,
        {"a loop over DAQP": lambda: list(map(one, windows))},
        lambda X: [np.square(b[rows] - A[rows] @ x).sum() for rows, x in zip(windows, X, strict=True)],
    )


@workload
def many_ridge_targets(rng):
    for m, n in (4000, 150), (300, 4000):
        A, B = rng.normal(size=(m, n)), rng.normal(size=(m, 400))
        race(
            f"Ridge, 400 targets on {m:,} × {n:,}",
            lambda A=A, B=B: cf.solve_many(cf.ridge(5, intercept=True), A, B),
            {"scikit-learn": lambda A=A, B=B: Ridge(5).fit(A, B)},
        )


@workload
def many_quantiles(rng):
    A, b = correlated(30_000, 8, rng)
    A[:, 0], taus = 1, np.arange(1, 10) / 10
    call = "sapply(1:9 / 10, function(tau) rq.fit.pfn(A, b, tau)$coefficients)"
    race(
        "Nine quantiles, 30,000 × 8",
        lambda: cf.solve_many(map(cf.quantile_regression, taus), A, b).coefs,
        {"R quantreg pfn": in_r("quantreg", call, A, b)},
        lambda X: [
            cf.Quantile(tau).value(b - A @ x, np.ones(len(b))) for tau, x in zip(taus, X.reshape(9, 8), strict=True)
        ],
    )


@workload
def many_resamples(rng):
    engel = sm.datasets.engel.load_pandas().data
    for A, b in (np.c_[np.ones(235), engel["income"]], engel["foodexp"].to_numpy()), correlated(2000, 6, rng):
        race(
            f"Bootstrap of a median, 1,000 resamples of {len(b):,} × {A.shape[1]}",
            lambda A=A, b=b: cf.bootstrap(cf.quantile_regression(0.5), A, b).standard_errors,
            {"R quantreg boot.rq": in_r("quantreg", 'boot.rq(A, b, R = 1000, bsmethod = "xy")$B', A, b)},
        )


@workload
def coverage(rng):
    """The noise is symmetric, so every loss has the same truth. Its size depends on the first column."""
    truth, trials = np.array([1.0, -2.0, 0.0, 0.5]), 1000
    for name, loss in {"Least squares": cf.SumSquares(), "Median": cf.Quantile(0.5), "Huber": cf.Huber(1.0)}.items():
        hits = np.zeros(4)
        for trial in range(trials):
            A, _ = correlated(300, 3, rng)
            b = A @ truth[:3] + truth[3] + (1 + abs(A[:, 0]) / 2) * rng.standard_t(5, 300)
            table = cf.bootstrap(cf.Spec(loss, intercept=True), A, b, seed=trial).table
            hits += (table["lower"] <= truth) & (truth <= table["upper"])
        shares = ", ".join(f"{each:.1%}" for each in hits / trials)
        print(f"{name}: 95% intervals cover {hits.mean() / trials:.1%} in {trials:,} data sets ({shares})", flush=True)
