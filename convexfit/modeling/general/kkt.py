"""The optimality conditions of an LP or QP with one set of rows held as equalities, factorised and solved.

The KKT matrix is regularised, which makes each step of iterative refinement a proximal step. So dependent rows and flat
directions do no harm: the answer stays near the point that it started from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ...cone_program import ConeProgram, Structure, row_numbers, row_peaks
from ...linalg import curtis_reid
from ...linalg.matrices import Array, median, or_one, peak
from ...linalg.sparse import LastFactorisation
from .bounds import singletons

RUIZ_SWEEPS = 3  # the scales need only be roughly right
WIDE_RANGE = 1e-9  # if the entries range further than this, a few sweeps cannot undo the user's units
# Without pivoting, the factors lose about ε over the regularisation. With it, only dependent rows need any.
REGULARISATION = 1e-8
PIVOTED_REGULARISATION = 1e-14
MOST_STEPS = 12  # of refinement
SLOW = 0.25  # refinement has stalled once a step is more than this share of the one before
# A controller moves among a few active sets. Their factors are kept while the KKT matrices hold so many entries in all.
KEPT_ENTRIES = 1_000_000
MOST_KEPT = 200
EXHAUSTED = 1e-19  # a step below this share of the largest entry changes not even the small ones


class _Workspace:
    """What all polishes of one structure share: the Ruiz scaling of its KKT matrix, and the latest factors."""

    def __init__(self, structure: Structure) -> None:
        K = structure.absolute_kkt
        rows = row_numbers(K)
        self.scales = _unit_free_scales(K) if K.data.min(initial=1) < WIDE_RANGE * peak(K.data) else np.ones(K.shape[0])
        for _ in range(RUIZ_SWEEPS):
            self.scales /= np.sqrt(or_one(self.scales * row_peaks(K, K.data * self.scales[K.indices])))
        # The lower triangle by rows is the upper one by columns.
        is_lower = K.indices < rows
        self.rows, self.columns = rows[is_lower], K.indices[is_lower]
        self.values = structure.kkt.data[is_lower] * self.scales[self.rows] * self.scales[self.columns]
        self.diagonal = structure.kkt.diagonal() * self.scales**2
        curvatures = self.diagonal[self.diagonal > 0]
        self.curvature = float(median(curvatures)) if len(curvatures) else None
        self.systems: dict[bytes, ActiveSystem] = {}
        self.most_systems = min(max(KEPT_ENTRIES // (K.nnz + 1), 1), MOST_KEPT)


def _unit_free_scales(K: sp.csr_array) -> Array:
    count = K.shape[0]
    return np.exp2(np.mean(curtis_reid.exponents(K, np.zeros(count, bool), sp.eye_array(count, format="csr")), axis=0))


class ActiveSystem:
    """The KKT system of one active set, in the unknowns `free` among the pair (x, z).

    An active bound pins its variable, which is then no unknown. Any other bound on that variable counts as inactive.
    """

    def __init__(self, program: ConeProgram, active: Array, pair: Array, pivoted: bool) -> None:
        structure, n = program.structure, len(program.c)
        space, bounds = structure.derived(_Workspace), structure.derived(singletons)
        held = bounds.picked(active[bounds.rows])
        # An equality comes first, and then the bound with the largest multiplier.
        ranks = np.where(held.rows < structure.equalities, -np.inf, -pair[n + held.rows])
        self.pins = held.one_per_column(ranks)
        is_free = np.concatenate([np.ones(n, bool), active])
        is_free[self.pins.columns] = is_free[n + held.rows] = False
        self._is_kept = is_free.copy()  # of a starting pair; its other multipliers become 0
        self._is_kept[:n] = True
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
        self.solve = _solver(space, is_free, space.diagonal[self.free] + shifts, pivoted)

    def refined(self, program: ConeProgram, start: Array) -> Iterator[tuple[Array, Array, float]]:
        """The solution of the equations that is nearest to `start`: after one step, and then in full.

        Each comes with its slacks, and with an estimate of its relative error.
        """
        K, pins, n = program.structure.kkt, self.pins, len(program.c)
        pair = start * self._is_kept
        pair[pins.columns] = pins.roots(program.b)
        residuals, size, largest = K @ pair + program.constants, np.inf, 0.0
        for count in range(MOST_STEPS):
            step = self.solve(residuals[self.free] * self.scales)
            pair[self.free] -= step * self.scales
            residuals = K @ pair + program.constants
            if count == 0:
                yield self._with_pins(pair, residuals), -residuals[n:], np.inf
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


def _solver(space: _Workspace, is_free: Array, diagonal: Array, pivoted: bool) -> Callable[[Array], Array]:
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


def factorised(program: ConeProgram, active: Array, pair: Array, pivoted: bool) -> ActiveSystem:
    """The system of this active set, from a cache of those used last."""
    space, key = program.structure.derived(_Workspace), active.tobytes() + bytes([pivoted])
    found = space.systems.pop(key, None) or ActiveSystem(program, active, pair, pivoted)
    space.systems[key] = found
    if len(space.systems) > space.most_systems:
        del space.systems[next(iter(space.systems))]
    return found


def ruiz_scales(structure: Structure) -> Array:
    """The factors on (x, z) that bring the largest entry in each row of the KKT matrix near 1."""
    return structure.derived(_Workspace).scales
