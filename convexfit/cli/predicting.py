"""`convexfit predict`. Typer reads the annotations at run time."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import convexfit as cf

from ..display import plain
from ..files.documents import csv_text
from .options import FileOptions, Json
from .output import Outputs, show_json


def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A file from `fit --save` or `cv --save`.")],
    data: FileOptions,
    json: Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here instead of printing it.")] = None,
) -> None:
    """Predict new rows with a saved fit, as CSV."""
    import numpy as np

    from ..fit import classified

    outputs, model = Outputs([saved, data.file], table=output), cf.load_fit(saved)
    table = model.read(data.file, **data.keywords())
    predictions = model.predict(table.A, "link" if model.classes else "mean")
    columns = {"row": table.rows.tolist(), "prediction": predictions.tolist()}
    if isinstance(model.spec.loss, cf.Logistic):
        columns["probability"] = model.predict(table.A, "mean").tolist()
    if model.classes:
        columns["label"] = model.predict(table.A, "label").tolist()
    elif model.coding.classes:
        columns["label"] = classified(predictions, np.array(model.coding.classes)).tolist()
    for note in table.notes:
        print(plain(note), file=sys.stderr)
    outputs.write_table(list(columns), zip(*columns.values(), strict=True))
    if json:
        plurals = {"probabilities" if name == "probability" else f"{name}s": values for name, values in columns.items()}
        show_json(plurals | ({"classes": model.classes} if model.classes else {}) | {"notes": table.notes})
    elif not output:
        sys.stdout.write(csv_text(list(columns), zip(*columns.values(), strict=True)))
