"""Saved fits. Later releases must open these files, so a change of layout needs a new version and a new test file."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.targets import SIGNS, Classes
from ..display import Grid
from ..errors import DataError, SpecError, listing
from ..fit import MOST_SHOWN, Fit, Model
from ..spec.arguments import brief, number
from ..spec.columns import Columns
from ..spec.model import Spec
from ..spec.names import Categories, categories_of, features_of
from .coding import Coding
from .documents import check_output, read_document, write_whole

if TYPE_CHECKING:
    from .table import Table

FORMAT, VERSION = "convexfit-fit", 2
_RECORD = ("objective", "verdict", "gap", "solver")
_HEAD_BYTES = 200  # The format is the first key.


@dataclass(frozen=True, eq=False, repr=False)
class SavedFit(Model):
    """A fit read from a file. `record` is what the file says of its objective, verdict, gap and solver."""

    coding: Coding
    record: Mapping[str, Any]
    _scales: np.ndarray | None = None

    @property
    def scales(self) -> np.ndarray | None:
        return self._scales

    def read(self, path: Any, **options: Any) -> Table:
        """New rows in the fit's columns. Takes `drop_missing`, `missing` and the layout keywords of `read_table`."""
        from .table import read_like

        return read_like(self.coding, path, **options)

    def predict(self, A: Any, kind: str = "link") -> Any:
        """Predictions for a file, for a frame with the original columns, or for a matrix."""
        return super().predict(self.read(A).A if isinstance(A, str | os.PathLike) else A, kind)

    def report(self) -> Sequence[str | Grid]:
        facts = [(f"{key} when saved", self.record[key]) for key in ("objective", "verdict") if key in self.record]
        return [str(self.spec), Grid(facts), *self.coefficient_table()]


def save_fit(fit: Model, path: str | os.PathLike[str], table: Table | None = None) -> None:
    """Write a fit as JSON. With the `table` that it was fitted on, the file keeps how to read new files like that."""
    if not isinstance(fit, Model):
        raise SpecError(f"save_fit takes a Fit and then a path; got {brief(fit)} first.")
    coding = table.coding if table else fit.coding if isinstance(fit, SavedFit) else _coding(fit)
    if len(coding.names) != len(fit.coef) or fit.names not in (None, coding.names):
        raise DataError(f"The fit is on {listing(fit.named)}, but the table has {listing(coding.names)}. Pass its own.")
    coding = replace(coding, categories={**coding.categories, **categories_of(fit.names)})  # with the unseen labels
    record = dict(fit.record) if isinstance(fit, SavedFit) else {}
    if isinstance(fit, Fit):
        gap = fit.certificate.gap if np.isfinite(fit.certificate.gap) else None
        record = dict(zip(_RECORD, (fit.objective, fit.certificate.verdict, gap, fit.solver), strict=True))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "spec": fit.spec.to_dict(),
        "names": coding.names if table else fit.names,
        "coef": fit.coef.tolist(),
        "intercept": fit.intercept,
        "classes": _classes(fit, coding),
        "scales": fit.scales.tolist() if len(fit.coef) > MOST_SHOWN and fit.scales is not None else None,
        **record,
        "table": asdict(coding),
    }
    check_fit_output(Path(path), [table.path] if table else [])
    write_whole(Path(path), (json.dumps(document, indent=2, allow_nan=False) + "\n").encode())


def _coding(fit: Model) -> Coding:
    names = Columns(len(fit.coef), fit.names).names
    return Coding(features_of(names), categories_of(names), fit.target)


def _classes(fit: Model, coding: Coding) -> Classes | None:
    """A table has turned its own labels into −1 and +1 already."""
    return fit.classes and _labels(coding.classes if coding.classes and fit.classes == SIGNS else fit.classes)


def check_fit_output(path: Path, inputs: Sequence[Path | None]) -> None:
    """A saved fit may replace an earlier one, and nothing else."""
    check_output(path, inputs)
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if f'"{FORMAT}"'.encode() not in file.read(_HEAD_BYTES):
                raise DataError(f"{path} is not a saved fit, and will not be overwritten. Choose another name.")


def load_fit(path: str | os.PathLike[str]) -> SavedFit:
    """The fit in a file that `save_fit` wrote, in this release or an earlier one."""
    document = read_document(Path(path), "JSON", DataError)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved fit. Write one with save_fit, or with convexfit fit --save.")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise DataError(f"{path} has format version {version!r}; this release reads 1 to {VERSION}. Upgrade convexfit.")
    try:
        return _saved_fit(document)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"it lacks {error}." if isinstance(error, KeyError) else str(error)
        raise DataError(f"{path} is damaged: {fault} Save the fit again.") from None


def _saved_fit(document: dict[str, Any]) -> SavedFit:
    """Version 2 added the classes, the scales, the file's marks and the unseen labels."""
    table = document["table"]
    categories = {name: _categories(each) for name, each in table["categories"].items()}
    features, classes, columns = (_texts(table[key]) for key in ("features", "classes", "columns"))
    delimiter, decimal = table.get("delimiter"), table.get("decimal")
    coding = Coding(features, categories, table["target"], classes, columns, delimiter, decimal)
    coef = _numbers(document["coef"], "a coefficient")
    names = None if document["names"] is None else _texts(document["names"])
    if not 0 < len(coef) == len(set(coding.names)) or names not in (None, coding.names):
        raise ValueError("its names, coefficients and table do not match.")
    if len(classes) not in (0, 2) or not categories.keys() <= set(features) or decimal not in (None, ".", ","):
        raise ValueError("its table has stray labels or marks.")
    record = {key: document[key] for key in _RECORD if key in document}
    intercept = number(document["intercept"], "the intercept")
    spec = Spec.from_dict(document["spec"])
    labels = _labels(document["classes"]) if spec.loss.takes_labels else None
    scales = None if document.get("scales") is None else _numbers(document["scales"], "a scale")
    if scales is not None and len(scales) != len(coef):
        raise ValueError("its scales and coefficients do not match.")
    return SavedFit(
        spec, coef, intercept, names and coding.names, coding, record, scales, classes=labels, target=coding.target
    )


def _categories(stored: dict[str, Any]) -> Categories:
    return Categories(_texts(stored["levels"]), stored["baseline"], _texts(stored.get("unseen", [])))


def _labels(values: Any) -> Classes:
    is_pair = isinstance(values, list | tuple) and len(values) == 2
    if not (is_pair and all(isinstance(each, str | int | float) for each in values) and values[0] != values[1]):
        raise DataError(f"a saved fit's classes must be two texts, numbers or booleans; got {brief(values)}.")
    return values[0], values[1]


def _numbers(values: Any, what: str) -> np.ndarray:
    return np.array([number(each, what) for each in values])


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(each, str) for each in values):
        raise ValueError(f"{brief(values)} should be a list of names.")
    return tuple(values)
