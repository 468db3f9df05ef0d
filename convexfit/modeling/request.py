"""How the user wants a model solved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import SpecError
from ..spec.arguments import brief, checked_time_limit, checked_tol


class Request(NamedTuple):
    """`solver` is a name or "auto". `options` are the named solver's own, and are empty if none were given."""

    solver: str
    tol: float | None
    time_limit: float | None
    options: Mapping[str, Any]
    verbose: bool


def checked_request(solver: Any, tol: Any, time_limit: Any, options: Any, verbose: Any) -> Request:
    if not isinstance(solver, str | None):
        raise SpecError(f"solver must be a name, such as 'auto' or 'SCS'; got {brief(solver)}.")
    solver = "auto" if solver is None else solver
    options = {} if options is None else options
    if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
        raise SpecError(f"options must map names to values, as in {{'max_iter': 50}}; got {brief(options)}.")
    if options and solver.lower() == "auto":
        raise SpecError(
            f"options are one solver's own, so they need its name; got {brief(options)} and no solver. "
            "Name one, as in solver='CLARABEL'."
        )
    if not isinstance(verbose, bool | np.bool_ | int):
        raise SpecError(f"verbose must be True or False; got {brief(verbose)}.")
    tol = None if tol is None else checked_tol(tol)
    return Request(solver, tol, checked_time_limit(time_limit), dict(options), bool(verbose))
