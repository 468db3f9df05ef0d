"""The subcommands that work on a data file, besides `fit`. Typer reads their annotations at run time."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import convexfit as cf

from ..display import plain
from ..errors import SpecError
from ..files.documents import csv_text
from .options import (
    FileOptions,
    Json,
    Lams,
    ModelOptions,
    Output,
    Plot,
    Save,
    SolverOptions,
    TableOptions,
    Tol,
    as_number,
    split,
)
from .output import Exit, Outputs, fit_data, in_options, present, show_json


def compare(
    data: TableOptions,
    model: ModelOptions,
    solver: Annotated[list[str] | None, Option("--solver", "--solvers", help="By default all installed.")] = None,
    refine: Annotated[bool, Option("--refine", help="Condition, polish and retry, as `fit` does.")] = False,
    form: Annotated[str | None, Option(help="Pose a squared loss as a qp, an socp or an sdp.")] = None,
    tol: Tol = 1e-8,
    time_limit: Annotated[float | None, Option(help="Seconds for each back end.")] = None,
    json: Json = False,
    plot: Plot = None,
    output: Output = None,
) -> None:
    """Solve on each back end, and judge what each one claims."""
    spec, outputs = model.resolve(), Outputs([data.file, model.spec], plot, output)
    table = data.read(spec)
    solvers = split(solver) or None
    result = cf.compare(
        spec,
        table.A,
        table.b,
        weights=table.weights,
        solvers=solvers,
        refine=refine,
        form=form,
        tol=tol,
        time_limit=time_limit,
    )
    rows = [row.to_dict() for row in result]
    outputs.write_table(list(rows[0]), (list(row.values()) for row in rows))
    outputs.write_plot(result.plot)
    present(json, spec, table, result.report(), {"solvers": rows})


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


def verify(
    data: TableOptions,
    model: ModelOptions,
    coef: Annotated[
        list[str] | None, Option(help="The answer: 2.24,1.46 in the features' order, or u=2.24,v=1.46.")
    ] = None,
    answer: Annotated[Path | None, Option(help="A file with the answer, instead of --coef.")] = None,
    intercept: Annotated[float | None, Option(help="The answer's intercept.")] = None,
    decimals: Annotated[int | None, Option(help="How many decimals the answer was rounded to.")] = None,
    tol: Tol = 1e-8,
    json: Json = False,
    plot: Plot = None,
) -> Exit:
    """Judge anyone's answer. The exit code is 0 only if it is optimal."""
    from .answers import filed_answer, typed_answer, with_intercept_apart

    if (coef is None) == (answer is None):
        raise SpecError("Give the answer to judge with either --coef NUMBERS or --answer FILE.")
    spec, outputs = model.resolve(), Outputs([data.file, model.spec, answer], plot)
    claimed, filed_intercept = filed_answer(answer) if answer else (typed_answer(coef or []), None)
    table = data.read(spec)
    x, c = with_intercept_apart(claimed, filed_intercept if intercept is None else intercept, spec, table.names)
    result = cf.verify(spec, table.A, table.b, x, intercept=c, decimals=decimals, weights=table.weights, tol=tol)
    outputs.write_plot(result.plot)
    matches = [{"lam": each.lam, "description": each.description} for each in result.matches]
    facts = {"verdict": result.verdict, "objective": result.objective, "gap": result.gap, "matches": matches}
    summary = re.sub(r"\b(decimals|tol)=", r"--\1 ", in_options(result.summary)).replace("  ", " ")
    facts |= {"summary": summary, "breaches": [each._asdict() for each in result.breaches]}
    present(json, spec, table, replace(result, summary=summary).report(), facts)
    codes = {cf.Verdict.OPTIMAL: Exit.DONE, cf.Verdict.UNDETERMINED: Exit.UNDECIDED}
    return codes.get(result.verdict, Exit.WRONG_ANSWER)


def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A file from `fit --save` or `cv --save`.")],
    data: FileOptions,
    json: Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here instead of printing it.")] = None,
) -> None:
    """Predict new rows with a saved fit, as CSV."""
    outputs, model = Outputs([saved, data.file], table=output), cf.load_fit(saved)
    table = model.read(data.file, **data.keywords())
    predictions = model.predict(table.A, "link" if model.classes else "mean")
    columns = {"row": table.rows.tolist(), "prediction": predictions.tolist()}
    if isinstance(model.spec.loss, cf.Logistic):
        columns["probability"] = model.predict(table.A, "mean").tolist()
    if model.classes:
        columns["label"] = model.predict(table.A, "label").tolist()
    elif model.coding.classes:
        columns["label"] = model.coding.classify(predictions)
    for note in table.notes:
        print(plain(note), file=sys.stderr)
    outputs.write_table(list(columns), zip(*columns.values(), strict=True))
    if json:
        plurals = {"probabilities" if name == "probability" else f"{name}s": values for name, values in columns.items()}
        show_json(plurals | ({"classes": model.classes} if model.classes else {}) | {"notes": table.notes})
    elif not output:
        sys.stdout.write(csv_text(list(columns), zip(*columns.values(), strict=True)))


def _lams(given: list[str] | None) -> list[float] | None:
    return None if given is None else [as_number(each, "--lams") for each in split(given)]
