"""`convexfit verify`. Typer reads the annotations at run time."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import convexfit as cf

from ..errors import SpecError
from .options import (
    Json,
    ModelOptions,
    Plot,
    TableOptions,
    Tol,
)
from .output import Exit, Outputs, in_options, present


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
