"""Polish a point of an LP or QP: guess the active rows, solve the optimality conditions with those as equalities.

The KKT matrix of the active rows is regularised, which makes each step of iterative refinement a proximal step. So
dependent rows and flat directions do no harm: the answer stays near the point that it started from. Rows that the
answer violates join the active set, and rows with a negative multiplier leave it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ...certify.general.optimality import roundoff
from ...cone_program import ConeProgram, Point, Structure, row_numbers, row_peaks
from ...linalg.matrices import EPS, Array, median, or_one, peak
from ...linalg.sparse import LastFactorisation
from .bounds import Singletons, singletons

RUIZ_SWEEPS = 3
# Without pivoting, the factors lose about ε over the regularisation. With it, only dependent rows need any.
REGULARISATION = 1e-8
PIVOTED_REGULARISATION = 1e-14
MOST_STEPS = 12  # of refinement
SLOW = 0.25  # refinement has stalled once a step is more than this share of the one before
MOST_ROUNDS = 12  # of changes to the active set
KEPT_FACES = 8  # a controller moves among a few active sets
KEPT_ENTRIES = 100_000  # in the KKT matrix; past this only the latest factors are kept
# An entry below this share of the largest, in the Ruiz scaling, is the rounding error of a 0.
ZERO = 64 * EPS
# A solve has converged if its last step is below this share of the largest entry.
CONVERGED = 1e-11


class _Workspace:
    """What all polishes of one structure share: the Ruiz scaling of its KKT matrix, and the latest faces."""

    def __init__(self, structure: Structure) -> None:
        K = structure.absolute_kkt
        rows = row_numbers(K)
        self.scales = np.ones(K.shape[0])
        for _ in range(RUIZ_SWEEPS):
            self.scales /= np.sqrt(or_one(self.scales * row_peaks(K, K.data * self.scales[K.indices])))
        # The lower triangle by rows is the upper one by columns.
        is_lower = K.indices < rows
        self.rows, self.columns = rows[is_lower], K.indices[is_lower]
        self.values = structure.kkt.data[is_lower] * self.scales[self.rows] * self.scales[self.columns]
        self.diagonal = structure.kkt.diagonal() * self.scales**2
        curvatures = self.diagonal[self.diagonal > 0]
        self.curvature = float(median(curvatures)) if len(curvatures) else None
        self.faces: dict[bytes, Face] = {}
        self.most_faces = KEPT_FACES if K.nnz < KEPT_ENTRIES else 1


class Face:
    """The equations of one active set. An active bound pins its variable, which is then no unknown."""

    def __init__(self, program: ConeProgram, active: Array, pair: Array, pivoted: bool) -> None:
        structure, n = program.structure, len(program.c)
        space, bounds = structure.derived(_Workspace), structure.derived(singletons)
        held = bounds.picked(active[bounds.rows])
        self.pins: Singletons = held.one_per_column(np.where(held.rows < structure.equalities, -np.inf, -pair[n + held.rows]))
        is_free = np.concatenate([np.ones(n, bool), active])
        is_free[self.pins.columns] = is_free[n + held.rows] = False
        self.is_kept = is_free.copy()
        self.is_kept[:n] = True
        self.is_inactive = ~active
        self.is_inactive[held.rows] = True
        self.is_inactive[self.pins.rows] = False
        self.free = np.flatnonzero(is_free)
        self.scales = space.scales[self.free]
        # The ratio of the duals' size to the variables' says how to share the regularisation between them.
        scaled = pair / space.scales
        ratio = space.curvature or (peak(scaled[n:]) or 1) / (peak(scaled[:n]) or 1)
        shifts = np.where(self.free < n, ratio, -1 / ratio) * (PIVOTED_REGULARISATION if pivoted else REGULARISATION)
        self.solve = _factorised(space, is_free, space.diagonal[self.free] + shifts, pivoted)

    def refined(self, program: ConeProgram, start: Array) -> tuple[Array, bool]:
        """The solution of the equations that is nearest to `start`, and whether it converged."""
        K, pins, n = program.structure.kkt, self.pins, len(program.c)
        pair = start * self.is_kept
        pair[pins.columns] = pins.roots(program.b)
        before = size = np.inf
        largest = peak(pair[self.free] / self.scales)
        for count in range(MOST_STEPS):
            step = self.solve((K @ pair + program.constants)[self.free] * self.scales)
            pair[self.free] -= step * self.scales
            before, size = size, peak(step)
            largest = max(largest, size) if count == 0 else largest
            # The next step would be about size² / before.
            if not size <= SLOW * before or (count and size * size <= EPS * EPS**0.25 * largest * before):
                break
        if len(pins.rows):
            pair[n + pins.rows] = (K @ pair + program.constants)[pins.columns] / pins.entries
        return pair, size * min(size / (before or 1), 1) <= CONVERGED * largest


def _factorised(space: _Workspace, is_free: Array, diagonal: Array, pivoted: bool) -> Callable[[Array], Array]:
    count = len(diagonal)
    if not count:
        return np.copy
    places, is_kept = np.cumsum(is_free) - 1, is_free[space.rows] & is_free[space.columns]
    ends = np.cumsum(np.bincount(places[space.rows[is_kept]], minlength=count))
    values = np.insert(space.values[is_kept], ends, diagonal)
    indices = np.insert(places[space.columns[is_kept]], ends, np.arange(count))
    upper = sp.csc_matrix((values, indices, np.append(0, ends + np.arange(1, count + 1))), (count, count))
    if not pivoted:
        return LastFactorisation().refactor(upper).solve
    from scipy.sparse.linalg import splu

    try:
        return splu(sp.csc_matrix(upper + sp.triu(upper, 1).T)).solve
    except RuntimeError as error:
        raise LinAlgError("the active rows are singular to working precision") from error


def _face(program: ConeProgram, active: Array, pair: Array, pivoted: bool) -> Face:
    space, key = program.structure.derived(_Workspace), active.tobytes() + bytes([pivoted])
    face = space.faces.pop(key, None) or Face(program, active, pair, pivoted)
    space.faces[key] = face
    if len(space.faces) > space.most_faces:
        del space.faces[next(iter(space.faces))]
    return face


def guessed(program: ConeProgram, x: Array, z: Array) -> Array:
    """The active rows, by whether a row's multiplier or its slack is the larger beside its own kind."""
    structure, n = program.structure, len(x)
    scales = structure.derived(_Workspace).scales
    slacks, duals = (structure.A @ x + program.b) * scales[n:], z / scales[n:]
    active = slacks * (peak(duals) or 1) <= np.maximum(duals * peak(x / scales[:n]), 0)
    active[: structure.equalities] = True
    return active


def snapped(program: ConeProgram, pair: Array) -> Point:
    """The point with what is only rounding error set to 0, and with multipliers of the right sign."""
    structure, n = program.structure, len(program.c)
    sizes = abs(pair) / structure.derived(_Workspace).scales
    x = np.where(sizes[:n] <= ZERO * peak(sizes[:n]), 0.0, pair[:n])
    return signed(program, x, np.where(sizes[n:] <= ZERO * peak(sizes[n:]), 0.0, pair[n:]))


def signed(program: ConeProgram, x: Array, z: Array) -> Point:
    z = z.copy()
    np.maximum(z[program.structure.equalities :], 0, out=z[program.structure.equalities :])
    return Point(x, z)


def polished(program: ConeProgram, x: Array, z: Array, active: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs (x, z) that meet the optimality conditions, each with its active set: one, and then a more careful one."""
    structure, n, start = program.structure, len(x), np.concatenate([x, z])
    scales, first = structure.derived(_Workspace).scales, structure.equalities
    pivoted, seen = False, set()
    for _ in range(MOST_ROUNDS):
        seen.add(active.tobytes())
        try:
            face = _face(program, active, start, pivoted)
        except LinAlgError:
            return
        pair, is_converged = face.refined(program, start)
        residuals, terms = program.residuals(pair)
        sizes = abs(pair) / scales
        floor = ZERO * peak(sizes[:n]) / scales[n:]
        is_violated = face.is_inactive & (residuals[n:] > structure.derived(roundoff)[n:] * terms[n:] + floor)
        is_wrong = pair[n:] < -ZERO * peak(sizes[n:]) * scales[n:]
        is_violated[:first] = is_wrong[:first] = False
        if is_violated.any() or is_wrong.any():
            active = (~face.is_inactive | is_violated) & ~is_wrong
            active[:first] = True
            if active.tobytes() not in seen:
                continue
        else:
            yield pair, active
        if pivoted or is_converged:
            return
        pivoted, seen = True, set()
