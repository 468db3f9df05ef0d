"""`convexfit verify` and `convexfit grade`. Typer reads the annotations at run time."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import convexfit as cf

from ..errors import DataError, SpecError
from .options import Json, ModelOptions, Output, Plot, TableOptions, Tol
from .output import Exit, Outputs, in_options, present


@dataclass(frozen=True)
class ReviewOptions:
    decimals: Annotated[int | None, Option(help="Accept the optimum rounded or truncated to so many decimals.")] = None
    digits: Annotated[int | None, Option(help="Accept it rounded or truncated to so many significant digits.")] = None
    reveal: Annotated[bool, Option("--reveal/--no-reveal", help="Whether to show the solution, or only a hint.")] = True
    tol: Tol = 1e-8


def verify(
    data: TableOptions,
    model: ModelOptions,
    rules: ReviewOptions,
    coef: Annotated[
        list[str] | None, Option(help="The answer: 2.24,1.46 in the features' order, or u=2.24,v=1.46.")
    ] = None,
    answer: Annotated[Path | None, Option(help="A file with the answer, instead of --coef.")] = None,
    intercept: Annotated[float | None, Option(help="The answer's intercept.")] = None,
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
    spec = model.with_signs(spec, table)
    x, c = with_intercept_apart(claimed, filed_intercept if intercept is None else intercept, spec, table.names)
    result = _in_options(cf.verify(spec, table.A, table.b, x, intercept=c, weights=table.weights, **vars(rules)))
    outputs.write_plot(result.plot)
    present(json, spec, table, result.report(), _facts(result))
    codes = {cf.Verdict.OPTIMAL: Exit.DONE, cf.Verdict.UNDETERMINED: Exit.UNDECIDED}
    return codes.get(result.verdict, Exit.WRONG_ANSWER)


def grade(
    data: TableOptions,
    model: ModelOptions,
    rules: ReviewOptions,
    answers: Annotated[Path, Option(help="A table with a row for each student: a name, then the coefficients.")],
    student: Annotated[str | None, Option(help="The column of the students' names; by default the first.")] = None,
    answers_decimal: Annotated[str | None, Option(help="The decimal mark in that table: '.' or ','.")] = None,
    json: Json = False,
    output: Output = None,
) -> None:
    """Judge a class's answers."""
    from ..files.answers import read_class
    from ..review.coefficients import INTERCEPT_NAMES
    from ..review.grading import COLUMNS

    spec, outputs = model.resolve(), Outputs([data.file, model.spec, answers], table=output)
    table = data.read(spec)
    spec = model.with_signs(spec, table)
    try:
        handed_in, notes = read_class(answers, table.names, INTERCEPT_NAMES, student, answers_decimal)
    except DataError as error:
        raise DataError(_about_the_answers(str(error))) from None
    if spec.intercept and any(isinstance(each, tuple) and each[1] is None for each in handed_in.values()):
        raise DataError(f"The model has an intercept. Give {answers} a column 'intercept', or pass --no-intercept.")
    grades = cf.grade(spec, table.A, table.b, handed_in, weights=table.weights, **vars(rules))
    grades = replace(grades, reviews={name: _in_options(review) for name, review in grades.items()})
    rows = (
        [name, *(None if cell != cell else cell for cell in row)]
        for name, row in zip(grades, grades.rows(), strict=True)
    )
    outputs.write_table(["name", *COLUMNS], rows)
    facts = [{"name": name, **_facts(review)} for name, review in grades.items()]
    present(json, spec, table, [*notes, *grades.report()], {"answers": facts, "notes_on_answers": notes})


def _about_the_answers(message: str) -> str:
    """The reader's advice names the options for the data file."""
    message = message.replace("--decimal", "--answers-decimal")
    if re.search("--(header|skip|delimiter|encoding|sheet)", message):
        return f"{message} That option is for the data, so save the answers as a plain UTF-8 CSV with one header row."
    return message


def _in_options(review: "cf.Review") -> "cf.Review":
    def reworded(text: str) -> str:
        with_values = re.sub(r"\b(decimals|digits|tol)=(\d)", r"--\1 \2", in_options(text))
        return re.sub(r"\b(decimals|digits|tol)=", r"--\1", with_values)

    return replace(review, summary=reworded(review.summary), hint=reworded(review.hint))


def _facts(review: "cf.Review") -> dict[str, Any]:
    facts = {key: getattr(review, key) for key in ("verdict", "objective", "gap", "distance", "summary", "hint")}
    matches = [{"lam": each.lam, "description": each.description} for each in review.matches]
    return facts | {"matches": matches, "breaches": [each._asdict() for each in review.breaches]}
