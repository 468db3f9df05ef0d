"""Reading JSON and TOML, and writing any file whole or not at all."""

from __future__ import annotations

import csv
import io
import json
import os
import secrets
import shutil
import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..display import plain
from ..errors import ConvexFitError, DataError

MAX_DOCUMENT_BYTES = 2**28


def read_document(path: Path, form: str, fault: type[ConvexFitError]) -> Any:
    """The data in a "JSON" or "TOML" file."""
    with path.open("rb") as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise fault(f"{path} is past the limit of {MAX_DOCUMENT_BYTES:,} bytes.")
    try:
        if form == "JSON":
            return json.loads(content, object_pairs_hook=_without_repeats)
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeError:
        raise fault(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise fault(f"{path} is not valid {form}: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return data


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a place that cannot be written, or that is an input under any of its names."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise DataError(f"{path} cannot be written, because there is no folder {path.parent}. Create it first.")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise DataError(f"{path} is an input, and will not be overwritten. Choose another name.")


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then rename, so that a failure leaves the old file as it was."""
    check_output(path)
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced by a file.
        path.write_bytes(content)
        return
    final = path.resolve()
    draft = final.with_name(f".convexfit-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV with numbers in full, and with text that a spreadsheet will not run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in (header, *rows))
    return text.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{plain(cell)}" if is_formula else plain(cell)
