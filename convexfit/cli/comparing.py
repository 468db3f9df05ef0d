"""`convexfit compare`. Typer reads the annotations at run time."""

from typing import Annotated

from typer import Option

import convexfit as cf

from .options import Json, ModelOptions, Output, Plot, TableOptions, Tol, split
from .output import Outputs, present


def compare(
    data: TableOptions,
    model: ModelOptions,
    solver: Annotated[list[str] | None, Option("--solver", "--solvers", help="By default all installed.")] = None,
    refine: Annotated[bool, Option("--refine", help="Condition, polish and retry, as `fit` does.")] = False,
    form: Annotated[str | None, Option(help="Pose a squared loss as a qp, an socp or an sdp.")] = None,
    tol: Tol = 1e-8,
    accuracy: Annotated[float | None, Option(help="Each solver's own tolerances. --tol is for the verdict.")] = None,
    repeats: Annotated[int, Option(help="Report the best time of so many runs, and their spread.")] = 1,
    time_limit: Annotated[float | None, Option(help="Seconds for each back end.")] = None,
    json: Json = False,
    plot: Plot = None,
    output: Output = None,
) -> None:
    """Solve on each back end, and judge what each one claims."""
    from ..comparison.rows import written

    spec, outputs = model.resolve(), Outputs([data.file, model.spec], plot, output)
    table = data.read(spec)
    spec = model.with_signs(spec, table)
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
        accuracy=accuracy,
        repeats=repeats,
        time_limit=time_limit,
    )
    rows = [row.to_dict() for row in result]
    cells = (row | {"settings": written(row["settings"])} for row in rows)
    outputs.write_table(list(rows[0]), (list(row.values()) for row in cells))
    outputs.write_plot(result.plot)
    present(json, spec, table, result.report(), {"solvers": rows})
