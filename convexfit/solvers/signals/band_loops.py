"""Compiled loops for a banded system, in twice float64's precision. Importing this module imports numba.

A number is a pair (high, low), as in `linalg/precise.py`. An array holds pairs along its last axis. The sparse matrix
D comes as the three arrays of its rows, with sorted columns.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import intrinsic, overload, register_jitable

from ...linalg import precise
from ...linalg.matrices import Array
from ...linalg.precise import Pair
from ..compiling import VALUES, compiled

_ROWS, _PAIRS, _BAND = f"int64[::1], int32[::1], {VALUES}", "float64[:, ::1]", "float64[:, :, ::1]"

add = register_jitable(precise.add)
times: Any = precise.times


@intrinsic
def _fused_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


@overload(times, strict=False)
def _times(a: Any, b: Any) -> Any:
    """One instruction gives a product's rounding error."""

    def fused(a: Any, b: Any) -> Pair:
        high = a * b[0]
        return high, _fused_multiply_add(a, b[0], -high) + a * b[1]

    return fused


@register_jitable
def _product(a: Pair, b: Pair) -> Pair:
    high, low = times(a[0], b)
    return high, low + a[1] * b[0]


@register_jitable
def _reciprocal(a: Pair) -> Pair:
    guess = 1 / a[0]
    return add((guess, 0.0), (guess * add((1.0, 0.0), times(-guess, a))[0], 0.0))


@register_jitable
def _get(pairs: Array, i: int) -> Pair:
    return pairs[i, 0], pairs[i, 1]


@compiled(f"void({_ROWS}, {_PAIRS}, {VALUES}, float64[::1])")
def apply(starts: Array, columns: Array, entries: Array, x: Array, offset: Array, out: Array) -> None:
    """out = Dx + offset, rounded once."""
    for i in range(len(out)):
        total = offset[i], 0.0
        for k in range(starts[i], starts[i + 1]):
            total = add(total, times(entries[k], _get(x, columns[k])))
        out[i] = total[0]


@compiled(f"void({_ROWS}, int64[::1], {VALUES}, {VALUES}, {_BAND})")
def factorise(
    starts: Array, columns: Array, entries: Array, order: Array, diagonal: Array, G: Array, band: Array
) -> None:
    """LDLᵀ of diag(diagonal) + Dᵀ diag(G) D. Then band[j, 0] is 1 / pivot j, and band[j, k] is L[j + k, j].

    Forming that sum would lose the diagonal beside a large G. So the rows are rotated in, by Gentleman's Givens
    rotations without square roots. They come in the `order` of their first columns, which keeps each within the band.
    """
    n, width = band.shape[:2]
    band[:] = 0
    band[:, 0, 0] = diagonal
    row = np.empty((width, 2))
    for i in order:
        first, weight = columns[starts[i]], (G[i], 0.0)
        row[:] = 0
        for k in range(starts[i], starts[i + 1]):
            row[columns[k] - first, 0] = entries[k]
        reach = min(width, n - first)
        for k in range(reach):
            j, entry = first + k, _get(row, k)
            weighted, before = _product(weight, entry), (band[j, 0, 0], band[j, 0, 1])
            if weighted[0] == 0:
                continue
            band[j, 0, 0], band[j, 0, 1] = pivot = add(before, _product(weighted, entry))
            inverse = _reciprocal(pivot)
            cosine, sine = _product(before, inverse), _product(weighted, inverse)
            weight = _product(weight, cosine)
            for d in range(1, reach - k):
                old, later = (band[j, d, 0], band[j, d, 1]), _get(row, k + d)
                row[k + d, 0], row[k + d, 1] = add(later, _product((-entry[0], -entry[1]), old))
                band[j, d, 0], band[j, d, 1] = add(_product(cosine, old), _product(sine, later))
    for j in range(n):
        if band[j, 0, 0] > 0:  # without a pivot the coefficient is free, and is left where it is
            band[j, 0, 0], band[j, 0, 1] = _reciprocal((band[j, 0, 0], band[j, 0, 1]))


@compiled(f"void({_ROWS}, {_BAND}, {f'{VALUES}, ' * 4}{_PAIRS})")
def substitute(
    starts: Array, columns: Array, entries: Array, band: Array, g: Array, u: Array, G: Array, e: Array, out: Array
) -> None:
    """Solve the factorised system for the right side −g − Dᵀ(u + G e)."""
    n, width = band.shape[:2]
    for j in range(n):
        out[j, 0], out[j, 1] = -g[j], 0.0
    for i in range(len(G)):
        dual = add((u[i], 0.0), times(G[i], (e[i], 0.0)))
        for k in range(starts[i], starts[i + 1]):
            j = columns[k]
            out[j, 0], out[j, 1] = add(_get(out, j), times(-entries[k], dual))
    for j in range(n):
        total = _get(out, j)
        for k in range(min(width - 1, j), 0, -1):
            total = add(total, _product((-band[j - k, k, 0], -band[j - k, k, 1]), _get(out, j - k)))
        out[j, 0], out[j, 1] = total
    for j in range(n - 1, -1, -1):
        total = _product(_get(out, j), (band[j, 0, 0], band[j, 0, 1]))
        for k in range(min(width, n - j) - 1, 0, -1):
            total = add(total, _product((-band[j, k, 0], -band[j, k, 1]), _get(out, j + k)))
        out[j, 0], out[j, 1] = total


@compiled(f"void({_PAIRS}, float64, {_PAIRS})")
def advance(x: Array, length: float, step: Array) -> None:
    """x += length · step."""
    for j in range(len(x)):
        x[j, 0], x[j, 1] = add(_get(x, j), times(length, _get(step, j)))
