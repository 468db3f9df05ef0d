"""Turn a judged point into a Fit. The Fit keeps nothing of A, which the user may change or free."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .certify.certificate import Certificate
from .fit import Fit, Multipliers
from .linalg.matrices import Array
from .problem.data import is_counted
from .problem.placed import Limit
from .problem.problem import Snapshot
from .problem.rows import multiplier
from .spec.columns import Columns
from .spec.conjugates import Box


def fit_of(snapshot: Snapshot, dual: Array, certificate: Certificate, **history: Any) -> Fit:
    problem, program, z = snapshot.problem, snapshot.program, snapshot.z
    spec, data = problem.spec, problem.data
    y = program.admissible(dual)
    k = problem.constraint_rows.count
    binding = (y[:k] != 0) | ((program.d[:k] == 0) & ~program.conic[:k])
    for limit in problem.limits:
        if limit.terms:  # the rows that only define helper variables bind all the time
            cap = getattr(limit.constraint, "limit", 0.0)
            binding[limit.rows] = sum(each.value(z[: problem.n]) for each in limit.terms) >= cap * (1 - 1e-9)
    lazy = {
        "residuals": data.residuals(z[: problem.p], snapshot.exact),
        "multipliers": _multipliers(snapshot, y),
        "active": partial(_described, problem.limits, binding, data.columns),
    }
    known = problem.is_plain and ("factor", spec.intercept) in data.learnt
    intercept = float(z[problem.n]) if spec.intercept else 0.0
    return Fit(
        spec, z[: problem.n].copy(), intercept, data.columns.given, snapshot.objective, certificate,
        rank=problem.factor.rank if known else None, lazy=lazy, **history,
    )  # fmt: skip


def _described(limits: list[Limit], binding: Array, columns: Columns) -> tuple[str, ...]:
    return tuple(word for limit in limits for word in limit.describe(binding, columns))


def _multipliers(snapshot: Snapshot, y: Array) -> Multipliers:
    problem = snapshot.problem
    terms = zip(problem.penalties, problem.penalty_links, strict=True)
    return Multipliers(
        None if problem.data.streamed else _loss_slopes(snapshot, y),
        tuple(multiplier(links, each.view.size, y) for each, links in terms),
        tuple(each.range and multiplier(list(each.links), each.range.view.size, y) for each in problem.limits),
    )


def _loss_slopes(snapshot: Snapshot, y: Array) -> Array:
    problem, kept, block = snapshot.problem, snapshot.kept, snapshot.problem.data.block
    loss, u = problem.spec.loss, snapshot.slopes(y)
    if snapshot.part.factor is not None:
        r = block.weights * block.residual(snapshot.z[: problem.p], snapshot.exact)
        # Both squared losses have a gradient along w·r; Euler's theorem gives its length.
        degree = 2 if isinstance(problem.loss_shape, Box) else 1
        u = r * (degree * snapshot.part.loss / ((r / block.weights) @ r or 1))
    elif kept is not None:
        shape, inside = loss.conjugate(block.weights), u
        u = np.zeros(len(block.b))
        if kept.tangent is not None and isinstance(shape, Box):
            u = loss.scale * shape.slope(kept.tangent.residual(block))
        u[kept.ids] = inside
    if len(u) == len(problem.data.b):
        return u
    every = np.zeros(len(problem.data.b))
    every[is_counted(problem.data.w)] = u
    return every
