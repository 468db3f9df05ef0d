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
# A controller moves among a few active sets. Their factors are kept while the KKT matrices hold so many entries in all.
KEPT_ENTRIES = 1_000_000
MOST_KEPT = 200
# An entry below this share of the largest, in the Ruiz scaling, is the rounding error of a 0.
ZERO = 64 * EPS
# Errors as shares of the largest entry: after one step; when pivoting would not help; when a further step would not.
ROUGH = 1e-5
CONVERGED = 1e-11
EXHAUSTED = 1e-19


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
        self.most_faces = min(max(KEPT_ENTRIES // (K.nnz + 1), 1), MOST_KEPT)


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
        self.active = ~self.is_inactive
        self.active[: structure.equalities] = True
        self._pin_places = n + self.pins.rows
        self.free = np.flatnonzero(is_free)
        self.scales = space.scales[self.free]
        # The ratio of the duals' size to the variables' says how to share the regularisation between them.
        scaled = pair / space.scales
        ratio = space.curvature or (peak(scaled[n:]) or 1) / (peak(scaled[:n]) or 1)
        shifts = np.where(self.free < n, ratio, -1 / ratio) * (PIVOTED_REGULARISATION if pivoted else REGULARISATION)
        self.solve = _factorised(space, is_free, space.diagonal[self.free] + shifts, pivoted)

    def refined(self, program: ConeProgram, start: Array) -> Iterator[tuple[Array, Array, float]]:
        """The solution of the equations that is nearest to `start`: after one step, and then in full.

        Each comes with its slacks, and with an estimate of its relative error.
        """
        K, pins, n = program.structure.kkt, self.pins, len(program.c)
        pair = start * self.is_kept
        pair[pins.columns] = pins.roots(program.b)
        residuals, size, largest = K @ pair + program.constants, np.inf, 0.0
        for count in range(MOST_STEPS):
            step = self.solve(residuals[self.free] * self.scales)
            pair[self.free] -= step * self.scales
            residuals = K @ pair + program.constants
            if count == 0:
                yield self._with_pins(pair, residuals), -residuals[n:], ROUGH
                largest, size = peak(pair[self.free] / self.scales), peak(step)
                continue
            before, size = size, peak(step)
            error = size * min(size / (before or 1), 1)  # what the next step would be
            if not size <= SLOW * before or error <= EXHAUSTED * largest:
                break
        yield self._with_pins(pair, residuals), -residuals[n:], error / (largest or 1)

    def _with_pins(self, pair: Array, residuals: Array) -> Array:
        """A bound's multiplier is what the other rows leave of the gradient."""
        found = pair.copy()
        found[self._pin_places] = residuals[self.pins.columns] / self.pins.entries
        return found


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


def _changes(program: ConeProgram, face: Face, pair: Array, slacks: Array, noise: float) -> Array:
    """The inequalities that should join or leave the active set, by more than this share of the largest entry."""
    structure, n = program.structure, len(program.c)
    scales = structure.derived(_Workspace).scales
    sizes = pair / scales
    is_violated = slacks * scales[n:] < -noise * peak(sizes[:n])
    found = (face.is_inactive & is_violated) | (sizes[n:] < -noise * peak(sizes[n:]))
    found[: structure.equalities] = False
    return found


def polished(program: ConeProgram, x: Array, z: Array, active: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs (x, z) that meet the optimality conditions, each with its active set: one, and then a more careful one."""
    start, pivoted, seen = np.concatenate([x, z]), False, set()
    for _ in range(MOST_ROUNDS):
        seen.add(active.tobytes())
        try:
            face = _face(program, active, start, pivoted)
        except LinAlgError:
            return
        for noise, (pair, slacks, error) in zip((ROUGH, ZERO), face.refined(program, start), strict=True):  # noqa: B007
            if is_changed := (changes := _changes(program, face, pair, slacks, noise)).any():
                break
        if is_changed:
            active = face.active ^ changes
            if active.tobytes() not in seen:
                continue
        else:
            yield pair, active
        if pivoted or error <= CONVERGED:
            return
        pivoted, seen = True, set()
