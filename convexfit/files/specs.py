"""Spec files: `Spec.to_dict()` as TOML or JSON."""

from __future__ import annotations

import json
import os
from pathlib import Path

import tomli_w

from ..errors import SpecError
from ..spec.model import Spec, checked
from .documents import read_document, write_whole


def load_spec(path: str | os.PathLike[str], *, intercept: bool = False) -> Spec:
    """The spec in a .toml or .json file. `intercept` applies when the file does not mention one."""
    path = Path(path)
    data = read_document(path, _form(path), SpecError)
    try:
        return Spec.from_dict({"intercept": intercept} | data if isinstance(data, dict) else data)
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None


def save_spec(spec: Spec, path: str | os.PathLike[str]) -> None:
    """Write a .toml or .json file from which `load_spec` gives an equal spec."""
    path, data = Path(path), checked(spec).to_dict()
    text = tomli_w.dumps(data) if _form(path) == "TOML" else json.dumps(data, indent=2, allow_nan=False) + "\n"
    write_whole(path, text.encode())


def _form(path: Path) -> str:
    if path.suffix.lower() not in (".toml", ".json"):
        raise SpecError(f"A spec file's name must end in .toml or .json; got {str(path)!r}.")
    return path.suffix[1:].upper()
