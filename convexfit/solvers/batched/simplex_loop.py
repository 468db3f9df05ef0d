"""The compiled loop of the simplex method with long steps (Barrodale and Roberts). Importing this module imports numba.

It minimises Σ yᵢvᵢ over z, where v = d − Mz and the slope yᵢ is `upper` for vᵢ > 0 and `lower` for vᵢ < 0. An infinite
slope is a constraint. At a vertex, p *basic* rows have v = 0, and their slopes are those that make Mᵀy = 0. If one of
these is out of its range, that row is released, and the step goes on for as long as the objective falls.

M is held by columns, which have unit length on the data's rows. The rows of penalties and constraints come first.
Column k of the basis's inverse, `edges[k]`, is the direction that moves only basic row k.
"""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import EPS, Array
from ..compiling import ROWS, VALUES, VECTOR, compiled, inlined

EMPTY = -1  # a place in the basis that holds no row yet
NOISE = 4 * EPS  # a slope may be out of its range by this share of its terms
LEAST_PIVOT = 1e-9  # a row that moves by under this share of its terms is taken to be parallel to the edge
# Targets are moved by up to this share, so that ties cannot stall the method. It is well above their rounding errors.
PERTURBATION = 1e-11
GOLDEN = 0.6180339887498949  # its multiples, less their whole parts, are spread evenly
MOST_ROUNDS, PIVOTS_PER_VARIABLE = 30, 50  # far more than is usual, so this many is taken for a cycle
FITS_PER_RESTART = 32  # so that rounding errors do not pile up in the edges that fits hand on
# Of tall data, a round watches only a band of rows with small residuals. All three values are empirical.
FEWEST_WATCHED, WATCHED_PER_ROOT, BAND_GROWTH = 1000, 4.0, 1.25
SAMPLED_ROWS = 256  # enough to give the band's width to a fifth


@inlined
def _dot(u: Array, v: Array) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@inlined
def _sum(v: Array) -> float:
    total = 0.0
    for i in range(len(v)):
        total += v[i]
    return total


@inlined
def _add(total: Array, factor: float, v: Array) -> None:
    for i in range(len(v)):
        total[i] += factor * v[i]


@inlined
def _product(M: Array, z: Array, result: Array) -> None:
    result[:] = 0
    for j in range(len(z)):
        if z[j]:
            _add(result, z[j], M[j])


@inlined
def _row_times(M: Array, row: int, z: Array) -> float:
    total = 0.0
    for j in range(len(z)):
        total += M[j, row] * z[j]
    return total


@inlined
def _is_parallel(M: Array, row: int, edge: Array, move: float) -> bool:
    squares = 0.0
    for j in range(len(edge)):
        squares += M[j, row] ** 2
    return move**2 <= LEAST_PIVOT**2 * squares * _dot(edge, edge)


@inlined
def _weighted_quantile(times: Array, jumps: Array, rows: Array, count: int, rate: float) -> int:
    """The row at whose time the jumps first add up to `rate`, by quickselect. It reorders its arguments."""
    while count > 1:
        cut, before, at = times[count // 2], 0.0, 0.0
        for i in range(count):
            before += jumps[i] if times[i] < cut else 0.0
            at += jumps[i] if times[i] == cut else 0.0
        if before < rate <= before + at:
            return rows[count // 2]
        is_earlier, kept, fallback = before >= rate, np.uintp(0), rows[count // 2]
        rate -= 0.0 if is_earlier else before + at
        for i in range(count):
            time = times[i]
            times[kept], jumps[kept], rows[kept] = time, jumps[i], rows[i]
            kept += np.uintp(time < cut if is_earlier else time > cut)
        if not kept:
            return fallback
        count = int(np.intp(kept))
    return rows[0]


@inlined
def _slopes_of_basis(edges: Array, gradient: Array, slopes: Array) -> None:
    for k in range(len(edges)):
        slopes[k] = -_dot(edges[k], gradient)


@compiled(
    "intp(float64[:, ::1], float64[::1], float64[::1], float64[::1], float64[::1], intp, float64, float64, "
    "intp[::1], float64[:, ::1], float64[::1], float64[::1])"
)
def _descend(
    M: Array,
    v: Array,
    y: Array,
    lower: Array,
    upper: Array,
    extra: int,
    noise: float,
    width: float,
    basis: Array,
    edges: Array,
    gradient: Array,
    z: Array,
) -> int:
    """Pivot on the watched rows, until they have moved by about half of `width`. Returns the number of steps, or −1.

    y is 0 on the basic rows, and `gradient` is Mᵀy over all rows, watched or not.
    """
    p, count = M.shape
    move, times, jumps, rows = np.empty(count), np.empty(count), np.empty(count), np.empty(count, np.intp)
    slopes, edge, moved = np.empty(p), np.empty(p), np.zeros(count if width < np.inf else 0)
    for steps in range(PIVOTS_PER_VARIABLE * p):
        # Pricing: fill the basis, and then release the row whose edge is the steepest.
        _slopes_of_basis(edges, gradient, slopes)
        place, steepest, rate, released = EMPTY, 0.0, 0.0, 0.0
        for k in range(p):
            row, length = basis[k], np.sqrt(_dot(edges[k], edges[k]))
            nearest = 0.0 if row == EMPTY else min(max(slopes[k], lower[row]), upper[row])
            steepness = abs(slopes[k] - nearest) / length - noise
            if steepness > steepest or (row == EMPTY and place == EMPTY):
                place, steepest, rate, released = k, max(steepness, 0.0), slopes[k] - nearest, nearest
        if place == EMPTY:
            return steps
        leaving = basis[place]
        if leaving != EMPTY:
            y[leaving] = released
            for j in range(p):
                gradient[j] += released * M[j, leaving]

        # The line search. Along `edge`, v falls by `move`; each row that reaches 0 turns the slope up by its jump.
        entering, time = EMPTY, np.inf
        for sign in -1.0 if rate > 0 else 1.0, 1.0 if rate > 0 else -1.0:
            for j in range(p):
                edge[j] = sign * edges[place, j]
            _product(M, edge, move)
            for i in range(extra):
                if _is_parallel(M, i, edge, move[i]):
                    move[i] = 0
            for k in range(p):
                if basis[k] != EMPTY and k != place:
                    move[basis[k]] = 0
            for i in range(count):
                jumps[i] = (y[i] - (lower[i] if move[i] > 0 else upper[i])) * move[i] if move[i] else 0.0
                times[i] = max(v[i] / move[i], 0.0)
            time, found = width * np.sqrt(count / _dot(move, move)), np.uintp(0)
            for i in range(count):
                is_reached = (jumps[i] > 0) & (times[i] <= time)
                times[found], jumps[found], rows[found] = times[i], jumps[i], i
                found += np.uintp(is_reached)
            if found and _sum(jumps[:found]) >= abs(rate) - noise * np.sqrt(_dot(edge, edge)):
                entering = _weighted_quantile(times, jumps, rows, np.intp(found), max(abs(rate), 5e-324))
                time = max(v[entering] / move[entering], 0.0)
            if entering != EMPTY or steepest:  # a flat edge may end the other way
                break
        if not time < np.inf:
            return -1 if width == np.inf else steps + 1

        # The step. Rows that were passed take their other slope.
        for i in range(count):
            times[i] = v[i] - time * move[i]
            jumps[i] = (lower[i] if move[i] > 0 else upper[i]) if times[i] * move[i] < 0 else y[i]
        if entering != EMPTY:
            jumps[entering], times[entering] = 0, 0
        for i in range(count):
            if jumps[i] != y[i] and abs(jumps[i]) < np.inf:
                for j in range(p):
                    gradient[j] += (jumps[i] - y[i]) * M[j, i]
                y[i] = jumps[i]
            v[i] = times[i]
        _add(z, time, edge)
        basis[place] = entering
        if entering == EMPTY:
            return steps + 1
        if _is_parallel(M, entering, edge, move[entering]):
            return -1
        pivot = _row_times(M, entering, edges[place])
        for j in range(p):
            edges[place, j] /= pivot
        for k in range(p):
            if k != place:
                _add(edges[k], -_row_times(M, entering, edges[k]), edges[place])
        if len(moved):  # beyond the band, the rows that are not watched would hold it back
            _add(moved, time, move)
            if _dot(moved, moved) > count * (width / 2) ** 2:
                return steps + 1
    return -1


@inlined
def _to_vertex(M: Array, d: Array, basis: Array, edges: Array, z: Array) -> None:
    """Two rounds of iterative refinement, since the inverse has been updated many times."""
    for _ in range(2):
        for k in range(len(z)):
            if basis[k] != EMPTY:
                _add(z, d[basis[k]] - _row_times(M, basis[k], z), edges[k])


@inlined
def _band_width(v: Array, share: float) -> float:
    """About the size that this share of the entries stay within, by bisection on a sample."""
    step, width, factor = len(v) // SAMPLED_ROWS | 1, 1.0, 2.0**256
    while factor > 1.01:
        within = 0
        for i in range(0, len(v), step):
            within += abs(v[i]) <= width
        width *= factor if within * step < share * len(v) else 1 / factor
        factor = np.sqrt(factor)
    return width


@compiled(f"boolean(float64[:, ::1]{3 * VECTOR}, intp, float64[:, ::1]{2 * VECTOR})")
def minimise(M: Array, d: Array, lower: Array, upper: Array, extra: int, edges: Array, z: Array, y: Array) -> bool:
    """Move z, which meets the constraints, to an optimal vertex, and fill in its slopes y. False after a failure.

    The first steps go along `edges`. Those of a neighbour's vertex suit correlated columns better than the axes do.
    """
    p, count = M.shape
    basis, gradient, v, perturbed = np.full(p, EMPTY), np.empty(p), np.empty(count), d.copy()
    least = np.inf
    for i in range(extra, count):
        least = min(least, abs(d[i]) if d[i] else np.inf)
    for i in range(extra, count if least < np.inf else 0):
        perturbed[i] += PERTURBATION * (abs(d[i]) + least) * (i * GOLDEN - np.floor(i * GOLDEN) + 0.5)
    y[:], watched = 0, max(FEWEST_WATCHED, WATCHED_PER_ROOT * np.sqrt(p * count))
    for _ in range(MOST_ROUNDS):
        # Take the residuals and the gradient afresh. A row at 0 may have either slope, and keeps the one it has.
        _to_vertex(M, perturbed, basis, edges, z)
        _product(M, z, v)
        for i in range(count):
            v[i] = perturbed[i] - v[i]
            y[i] = y[i] if i < extra or not v[i] else upper[i] if v[i] > 0 else lower[i]
        for i in range(extra):
            slope = upper[i] if v[i] > 0 else lower[i]
            if abs(slope) < np.inf and not _is_parallel(M, i, z, v[i]):
                y[i] = slope
        for k in range(p):
            if basis[k] != EMPTY:
                y[basis[k]], v[basis[k]] = 0, 0
        for j in range(p):
            gradient[j] = _dot(M[j], y)
        noise = NOISE * np.sqrt(_dot(y, y) * p)

        if 2 * watched > count - extra:
            steps = _descend(M, v, y, lower, upper, extra, noise, np.inf, basis, edges, gradient, z)
        else:
            width = _band_width(v[extra:], watched / (count - extra))
            rows, found = np.empty(count, np.intp), 0
            for i in range(count):
                rows[found] = i
                found += (i < extra) | (abs(v[i]) <= width)
            rows = rows[:found]
            part = np.empty((p + 4, len(rows)))
            for i, row in enumerate(rows):
                part[p, i], part[p + 1, i], part[p + 2, i], part[p + 3, i] = v[row], y[row], lower[row], upper[row]
                for j in range(p):
                    part[j, i] = M[j, row]
                for k in range(p * (v[row] == 0)):
                    basis[k] = i if basis[k] == row else basis[k]
            own = part[:p], part[p], part[p + 1], part[p + 2], part[p + 3]
            steps = _descend(*own, extra, noise, 2 * width, basis, edges, gradient, z)
            for k in range(p):
                basis[k] = EMPTY if basis[k] == EMPTY else rows[basis[k]]
            for i, row in enumerate(rows):
                y[row] = part[p + 1, i]
            watched *= BAND_GROWTH
        if steps <= 0:
            break
    if steps:
        return False
    _to_vertex(M, d, basis, edges, z)
    for _ in range(2):
        for k in range(p):
            slope = -_dot(edges[k], gradient)
            y[basis[k]] += slope
            for j in range(p):
                gradient[j] += slope * M[j, basis[k]]
    return True


@compiled(
    f"void(Array(float64, 3, 'A', readonly=True), {ROWS}, {ROWS}, {ROWS}, Array(intp, 1, 'A', readonly=True), {ROWS}, "
    f"{ROWS}, {VALUES}, {ROWS}, {ROWS}, {VALUES}, float64[:, ::1], float64[:, ::1], boolean[::1])"
)
def minimise_each(
    A: Array,
    b: Array,
    lower: Array,
    upper: Array,
    sizes: Array,
    lengths: Array,
    M: Array,
    d: Array,
    extra_lower: Array,
    extra_upper: Array,
    start: Array,
    points: Array,
    slopes: Array,
    is_solved: Array,
) -> None:
    """Each fit's first `sizes` rows of [A 1], behind the rows M that all share. Each starts from the one before."""
    (extra, p), n = M.shape, A.shape[2]
    z, previous, edges = np.empty(p), start.copy(), np.eye(p)
    for fit in range(len(b)):
        count = extra + sizes[fit]
        own = np.empty((p + 3, count))
        for j in range(p):
            scale = 1 / lengths[fit, j]
            z[j] = previous[j] * lengths[fit, j]
            for i in range(extra):
                own[j, i] = M[i, j] * scale
            for i in range(sizes[fit]):
                own[j, extra + i] = A[fit, i, j] * scale if j < n else scale
        for i in range(extra):
            own[p, i], own[p + 1, i], own[p + 2, i] = d[i], extra_lower[fit, i], extra_upper[fit, i]
        for i in range(sizes[fit]):
            own[p, extra + i], own[p + 1, extra + i], own[p + 2, extra + i] = b[fit, i], lower[fit, i], upper[fit, i]
        is_solved[fit] = minimise(own[:p], own[p], own[p + 1], own[p + 2], extra, edges, z, slopes[fit, :count])
        if not is_solved[fit] or fit % FITS_PER_RESTART == 0:
            edges = np.eye(p)
        for j in range(p * is_solved[fit]):
            points[fit, j] = previous[j] = z[j] / lengths[fit, j]
