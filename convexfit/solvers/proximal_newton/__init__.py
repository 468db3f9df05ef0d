"""Smooth losses of the prediction, as a sequence of weighted least-squares fits under the same penalty."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from ...conic.backends import backend
from ...regression import Regression
from ..base import Solver
from ..strategies import is_auto
from .reweighted import ProximalNewton
from .sampled import SampledNewton
from .support import SupportNewton
from .trend import TrendInteriorPoint
from .truncated import TruncatedNewton


def newton_strategies(problem: Regression, solver: Any, solution: Any) -> Iterator[Solver]:
    """`solution` solves a least-squares problem, as in `solving.py`. A named solver gets every one of them."""
    if is_auto(solver):
        sampled = SampledNewton(partial(solution, solver=solver))
        specialists = sampled, TrendInteriorPoint(), SupportNewton(), TruncatedNewton()
        yield from (each for each in specialists if each.supports(problem))
    yield ProximalNewton(
        partial(solution, solver=solver), "proximal Newton" if is_auto(solver) else backend(solver).name
    )
