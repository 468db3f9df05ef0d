"""Polish a point of an LP or QP: find the active rows, and solve the optimality conditions with those as equalities.

Rows that the solution violates join the active set, and rows with a negative multiplier leave it. Changing them all at
once (the primal-dual active set method) is quick but can cycle. Then a ratio test picks the rows to change.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError

from ...cone_program import ConeProgram, Point
from ...linalg.matrices import EPS, Array, peak
from .kkt import ActiveSystem, factorised, ruiz_scales

BLOCK_ROUNDS = 8  # of changing all rows at once
RATIO_ROUNDS = 60  # of the ratio test; each costs about one iteration of an interior-point method
NEAR_TIE = 3  # the rows that are reached within this many times the shortest step
# Errors, as shares of the largest entry in the Ruiz scaling:
ROUGH = 1e-5  # after one step of refinement;
CONVERGED = 1e-15  # where pivoting would not help;
ZERO = 64 * EPS  # of an entry that is 0.


def guessed_active(program: ConeProgram, x: Array, z: Array) -> Array:
    """The active rows, by whether a row's multiplier or its slack is the larger beside its own kind."""
    structure, n = program.structure, len(x)
    scales = ruiz_scales(structure)
    slacks, duals = (structure.A @ x + program.b) * scales[n:], z / scales[n:]
    active = slacks * (peak(duals) or 1) <= np.maximum(duals * peak(x / scales[:n]), 0)
    active[: structure.equalities] = True
    return active


def snapped(program: ConeProgram, pair: Array, noise: float = ZERO) -> Point:
    """The point with what is only rounding error set to 0, and with multipliers of the right sign."""
    structure, n = program.structure, len(program.c)
    sizes = abs(pair) / ruiz_scales(structure)
    x = np.where(sizes[:n] <= noise * peak(sizes[:n]), 0.0, pair[:n])
    return signed(program, x, np.where(sizes[n:] <= noise * peak(sizes[n:]), 0.0, pair[n:]))


def signed(program: ConeProgram, x: Array, z: Array) -> Point:
    z = z.copy()
    np.maximum(z[program.structure.equalities :], 0, out=z[program.structure.equalities :])
    return Point(x, z)


def _changes(program: ConeProgram, system: ActiveSystem, pair: Array, slacks: Array, noise: float) -> Array:
    """The inequalities that should join or leave the active set, by more than this share of the largest entry."""
    structure, n = program.structure, len(program.c)
    scales = ruiz_scales(structure)
    sizes = pair / scales
    is_violated = slacks * scales[n:] < -noise * peak(sizes[:n])
    found = (system.is_inactive & is_violated) | (sizes[n:] < -noise * peak(sizes[n:]))
    found[: structure.equalities] = False
    return found


def on_active_rows(program: ConeProgram, x: Array, z: Array) -> Array:
    """x moved on to the rows that it all but meets, with no change to that set."""
    start = np.concatenate([x, z])
    try:
        *_, (pair, _, _) = factorised(program, guessed_active(program, x, z), start, False).refined(program, start)
    except LinAlgError:
        return x
    return pair[: len(x)]


def polished(
    program: ConeProgram, x: Array, z: Array, active: Array, deadline: float, is_patient: bool = True
) -> Iterator[tuple[Array, Array]]:
    """Pairs (x, z) that meet the optimality conditions, each with its active set, found with ever more care."""
    start, is_found = np.concatenate([x, z]), False
    for found in _rounds(program, start, active, deadline, by_ratio=False):
        is_found = True
        yield found
    if is_patient and not is_found:
        yield from _rounds(program, start, active, deadline, by_ratio=True)


def _rounds(
    program: ConeProgram, start: Array, active: Array, deadline: float, by_ratio: bool
) -> Iterator[tuple[Array, Array]]:
    pivoted, seen = False, set()
    for _ in range(RATIO_ROUNDS if by_ratio else BLOCK_ROUNDS):
        try:
            system = factorised(program, active, start, pivoted)
        except LinAlgError:
            if pivoted:
                return
            pivoted = True
            continue
        pair, slacks, error, changes = _solved(program, system, start)
        if not changes.any():
            yield pair, active
            if pivoted or error <= CONVERGED:
                return
            pivoted = True
            continue
        if by_ratio:
            start, changes = _ratio_test(program, system, start, pair, slacks, changes)
        seen.add(active.tobytes())
        active = system.active ^ changes
        if time.perf_counter() >= deadline or (not by_ratio and active.tobytes() in seen):
            return


def _solved(program: ConeProgram, system: ActiveSystem, start: Array) -> tuple[Array, Array, float, Array]:
    """The system's solution, its slacks, its error and the rows to change. It is refined only if it looks right."""
    solutions = system.refined(program, start)
    pair, slacks, error = next(solutions)
    if not (changes := _changes(program, system, pair, slacks, ROUGH)).any():
        pair, slacks, error = next(solutions)
        changes = _changes(program, system, pair, slacks, ZERO)
    return pair, slacks, error, changes


def _ratio_test(
    program: ConeProgram, system: ActiveSystem, start: Array, pair: Array, slacks: Array, changes: Array
) -> tuple[Array, Array]:
    """The ratio test: the point towards `pair` where a slack or a multiplier first reaches 0, and the rows that do."""
    n = len(program.c)
    before = np.maximum(np.where(system.active, start[n:], program.structure.A @ start[:n] + program.b), 0)
    ratios = np.where(changes, before / (before - np.where(system.active, pair[n:], slacks)), np.inf)
    return start + ratios.min() * (pair - start), ratios <= NEAR_TIE * ratios.min()
