"""A tour that needs no file: five models on every back end, and a ridge fit that can be checked by hand."""

from __future__ import annotations

import convexfit as cf

from ..display import Grid
from .output import show


def demo() -> None:
    """Fit five models to simulated data on every back end. Needs no file."""
    import numpy as np

    t, k = np.arange(0, 2 * np.pi, 0.02), np.arange(1, 7)
    A = np.sin(np.outer(t, k))
    y = A @ k + np.random.default_rng(0).uniform(-4, 4, len(t))
    specs = {
        "l1": cf.l1_regression(),
        "l2": cf.l2_regression(),
        "linf": cf.linf_regression(),
        "ridge": cf.ridge(10),
        "lasso": cf.lasso(400),
    }
    fits = {name: cf.solve(spec, A, y) for name, spec in specs.items()}
    rows = [(name, str(fit.spec).removeprefix("minimise "), *fit.coef.round(3)) for name, fit in fits.items()]
    show(
        [
            f"1. Five models of {len(t)} simulated points, y = Σ k·sin(kt) + uniform(−4, 4) noise",
            Grid([("truth", "", *k.tolist()), *rows], ["model", "minimises", *(f"k={each}" for each in k)]),
        ]
    )

    verdicts = {
        name: {
            row.solver: "failed" if row.point is None else row.verdict for row in cf.compare(spec, A, y, refine=True)
        }
        for name, spec in specs.items()
    }
    solvers = list(verdicts["ridge"])
    table = [(name, fit.objective, *map(verdicts[name].get, solvers)) for name, fit in fits.items()]
    show(
        [
            "",
            "2. Each model on each back end, judged by a duality gap and not by its own word",
            Grid(table, ["model", "objective", *solvers]),
        ]
    )
    _reference_ridge([solver for solver in solvers if verdicts["ridge"][solver] == "optimal"])


def _reference_ridge(solvers: list[str]) -> None:
    spec, A, b = cf.ridge(0.1), [[1, 0], [2, 1], [1, 3]], [4, 5, 7]
    fits = {"closed form": cf.closed_form(spec, A, b)} | {name: cf.solve(spec, A, b, solver=name) for name in solvers}
    rows = [
        (
            name,
            *(f"{each:.10f}" for each in fit.coef),
            fit.certificate.verdict,
            fit.cross_check and f"{fit.cross_check:.1e}",
        )
        for name, fit in fits.items()
    ]
    show(
        [
            "",
            f"3. Ridge beside its closed form (AᵀA + λI)⁻¹Aᵀb: {spec}",
            f"   A = {A}, b = {b}, so x = (8210, 5360) / 3661",
            Grid(rows, ["route", "x₁", "x₂", "verdict", "cross-check"]),
            "The cross-check is how far a back end's own point, before polish, is from the formula's.",
            "Now try your own file: convexfit fit data.csv --target y --model lasso --lam 0.1",
        ]
    )
