"""`convexfit path` and `convexfit cv`. Typer reads the annotations at run time."""

from typing import Annotated

from typer import Option

import convexfit as cf

from .options import (
    Json,
    Lams,
    ModelOptions,
    Output,
    Plot,
    Save,
    SolverOptions,
    TableOptions,
    as_number,
    split,
)
from .output import Outputs, fit_data, present


def path(
    data: TableOptions,
    model: ModelOptions,
    solving: SolverOptions,
    lams: Lams = None,
    json: Json = False,
    plot: Plot = None,
    output: Output = None,
) -> None:
    """Fit a penalised model for many values of λ."""
    spec, outputs = model.resolve_for_tuning(), Outputs([data.file, model.spec], plot, output)
    table = data.read(spec)
    result = cf.path(spec, table.A, table.b, weights=table.weights, lams=_lams(lams), **vars(solving))
    summary = zip(
        *(each.tolist() for each in (result.lams, result.objectives, result.intercepts, result.coefs)), strict=True
    )
    outputs.write_table(
        ["lam", "objective", "(intercept)", *table.names], ([*first, *coef] for *first, coef in summary)
    )
    outputs.write_plot(result.plot)
    arrays = {key: getattr(result, key) for key in ("names", "lams", "coefs", "intercepts", "objectives", "gaps")}
    present(json, spec, table, result.report(), arrays | {"verdict": cf.Verdict.OPTIMAL})


def cv(
    data: TableOptions,
    model: ModelOptions,
    solving: SolverOptions,
    lams: Lams = None,
    folds: Annotated[str, Option(help="A number of folds, loo or gcv.")] = "10",
    score: Annotated[
        str | None, Option(help="mse, mae, error_rate, auc or loss. By default mse if the loss is squared, else loss.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the shuffle of the rows.")] = 0,
    jobs: Annotated[int, Option(help="How many folds to fit at once; -1 for one per core.")] = 1,
    json: Json = False,
    plot: Plot = None,
    save: Save = None,
    output: Output = None,
) -> None:
    """Choose λ by cross-validation, and refit on all rows."""
    spec, outputs = model.resolve_for_tuning(), Outputs([data.file, model.spec], plot, output, save)
    table = data.read(spec)
    result = cf.cross_validate(
        spec, table.A, table.b, weights=table.weights, lams=_lams(lams), score=score, seed=seed, n_jobs=jobs,
        folds=int(folds) if folds.isdecimal() else folds, **vars(solving),
    )  # fmt: skip
    curve = {key: getattr(result, key).tolist() for key in ("lams", "scores", "standard_errors")}
    outputs.write_fit(result.fit, table)
    outputs.write_table(["lam", result.score, "standard_error"], zip(*curve.values(), strict=True))
    outputs.write_plot(result.plot)
    chosen = {"lam": result.lam, "lam_1se": result.lam_1se, "score": result.score, **curve, **fit_data(result.fit)}
    present(json, result.fit.spec, table, [*result.report(), *result.fit.report()], chosen)


def _lams(given: list[str] | None) -> list[float] | None:
    return None if given is None else [as_number(each, "--lams") for each in split(given)]
