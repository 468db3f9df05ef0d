"""`convexfit path` and `convexfit cv`. Typer reads the annotations at run time."""

from dataclasses import replace
from typing import Annotated

from typer import Option

import convexfit as cf

from ..errors import SpecError
from .folds import FoldOptions
from .options import Json, Lams, ModelOptions, Output, Plot, Save, SolverOptions, TableOptions, as_number, split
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
    spec = model.with_signs(spec, table)
    result = cf.path(spec, table.A, table.b, weights=table.weights, lams=_lams(lams), **vars(solving))
    outputs.write_coefs("lam", result.lams.tolist(), result)
    outputs.write_plot(result.plot)
    arrays = {key: getattr(result, key) for key in ("names", "lams", "coefs", "intercepts", "objectives", "gaps")}
    present(json, spec, table, result.report(), arrays | {"verdict": cf.Verdict.OPTIMAL})


def cv(
    data: TableOptions,
    model: ModelOptions,
    solving: SolverOptions,
    folding: FoldOptions,
    lams: Lams = None,
    score: Annotated[
        str | None, Option(help="mse, mae, error_rate, auc or loss. By default mse if the loss is squared, else loss.")
    ] = None,
    one_se: Annotated[
        bool, Option("--one-se", help="Refit at the largest λ within one standard error of the best.")
    ] = False,
    jobs: Annotated[int, Option(help="How many folds to fit at once; -1 for one per core.")] = 1,
    json: Json = False,
    plot: Plot = None,
    save: Save = None,
    output: Output = None,
) -> None:
    """Choose λ by cross-validation, and refit on all rows."""
    spec = model.resolve_for_tuning(may_be_baseline=model.model is not None or model.spec is not None)
    if spec.penalty is None and (lams or one_se):
        raise SpecError(f"--{'lams' if lams else 'one-se'} is about λ, and '{spec}' has no penalty. Leave it out.")
    outputs = Outputs([data.file, model.spec], plot, output, save)
    table = data.read(spec, groups=folding.column())
    spec = model.with_signs(spec, table)
    folds, how = folding.of(table)
    options = {"weights": table.weights, "lams": _lams(lams), "score": score, "n_jobs": jobs, **vars(solving)}
    result = cf.cross_validate(spec, table.A, table.b, folds=folds, seed=folding.seed, **options)
    result = replace(result, folds=result.folds + how)
    refit = result.fit_1se if one_se else result.fit
    curve = {key: getattr(result, key).tolist() for key in ("lams", "scores", "standard_errors")}
    outputs.write_fit(refit, table)
    outputs.write_table(["lam", result.score, "standard_error"], zip(*curve.values(), strict=True))
    outputs.write_plot(result.plot)
    chosen = {key: getattr(result, key) for key in ("lam", "lam_1se", "lam_matters", "score", "folds")}
    heading = ["The fit at lam_1se:"] if one_se else []
    report = [*result.report(), *heading, *refit.report()]
    present(json, refit.spec, table, report, chosen | curve | fit_data(refit))


def _lams(given: list[str] | None) -> list[float] | None:
    return None if given is None else [as_number(each, "--lams") for each in split(given)]
