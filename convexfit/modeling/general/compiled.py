"""The one adapter between cvxpy's compiler and a `ConeProgram`.

cvxpy compiles for Clarabel, whose documented layout has every cone. `get_problem_data` gives the program, and the
chain's `invert` takes an answer back. Nothing else here depends on cvxpy's internals but the places of the integers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

from ...cone_program import ConeProgram, Structure, row_peaks
from ...convex.layouts import from_cvxpy
from ...errors import DataError
from ...linalg.matrices import EPS, Array, dense, peak
from ...quiet import compiling
from ..trees import without_zeros
from .bounds import VariableBounds

_ROUNDING = 16 * EPS  # of a product of a few complex matrices


class UnknownForm(Exception):
    """This version of cvxpy did not give what was expected."""


@contextmanager
def _reading_internals() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        raise UnknownForm(f"{type(error).__name__}: {error}") from error


class _Target(CLARABEL):
    """Clarabel's layout, with integer variables too. It is never run."""

    MIP_CAPABLE = True
    MI_SUPPORTED_CONSTRAINTS = CLARABEL.SUPPORTED_CONSTRAINTS

    def name(self) -> str:
        return "clarabel"  # cvxpy refuses a known name here, yet looks this one up to compile a perspective


_TARGET = _Target()


class Compiled:
    """`program` is the problem at its parameters' current values. `like` lends its structure if that is unchanged."""

    def __init__(self, problem: cp.Problem, like: Compiled | None = None) -> None:
        with compiling():
            data, self._chain, self._inverse = problem.get_problem_data(_TARGET, solver_opts={})
        self._problem = problem
        with _reading_internals():
            self.program: ConeProgram = self._read(data, like)

    def _read(self, data: dict[str, Any], like: Compiled | None) -> ConeProgram:
        c, b, dims = np.array(data["c"], float).ravel(), np.array(data["b"], float).ravel(), data["dims"]
        n, linear = len(c), dims.zero + dims.nonneg
        A = without_zeros(data["A"] if len(b) else (0, n))
        A.data = -A.data  # in cvxpy's form, b − Ax lies in the cones
        P, d = without_zeros(data.get("P", (n, n))), float(np.sum(self._inverse[-1]["offset"]))
        is_idle = b == np.inf  # an infinite limit is no constraint
        is_idle[: dims.zero] = is_idle[linear:] = False
        b[is_idle] = 0
        if self._is_complex:
            is_idle[: dims.zero] = _is_rounding(A[: dims.zero], b[: dims.zero])
        if not all(np.isfinite(part).all() for part in (P.data, c, d, A.data, b)):
            raise DataError("The model's data must be finite, apart from the limit of an inequality; got inf or NaN.")

        stacked = data["param_prob"].x
        booleans, integers = (np.array([i for i, *_ in own], int) for own in (stacked.boolean_idx, stacked.integer_idx))
        equalities = dims.zero - int(is_idle[: dims.zero].sum())
        cones, layout = from_cvxpy(dims, np.flatnonzero(~is_idle[:linear]), partial(_is_rotated, A, b))
        if layout.shape[1] != len(b):
            raise UnknownForm(f"its cones have {layout.shape[1]} rows, and its program has {len(b)}")
        self._layout = layout if cones or is_idle.any() else None  # which spares an LP or QP the identity
        if self._layout is not None:
            A, b = without_zeros(layout @ A), layout @ b
        self._own_rows = equalities + np.arange(2 * len(booleans))  # which cvxpy does not know of
        if len(booleans):
            A, b = _with_unit_bounds(A, b, booleans, equalities)
        structure = Structure(P, A, equalities, cones, np.union1d(booleans, integers))
        if like and _is_same(like.program.structure, structure):
            structure = like.program.structure
        return ConeProgram(structure, c, d, b)

    @property
    def _is_complex(self) -> bool:
        return any(type(each).__name__ == "Complex2Real" for each in self._chain.reductions)

    def solution(self, x: Array, z: Array) -> Solution:
        """An answer in terms of the problem's own variables and constraints."""
        z = np.delete(z, self._own_rows)
        z = z if self._layout is None else z @ self._layout
        raw = SimpleNamespace(status="Solved", x=x, z=z, s=None, obj_val=0.0, solve_time=0.0, iterations=0)
        with _reading_internals():
            return self._chain.invert(raw, self._inverse)

    def probe(self) -> tuple[Array, Solution]:
        """A vector (x, z) whose entries all differ, with its solution. x is within its bounds, lest cvxpy clip it."""
        bounds, rng = self.program.derived(VariableBounds), np.random.default_rng(0)
        lower = np.where(np.isfinite(bounds.lower), bounds.lower, np.minimum(bounds.upper, 0) - 1)
        upper = np.where(np.isfinite(bounds.upper) & (bounds.upper > lower), bounds.upper, lower + abs(lower) + 1)
        x, z = rng.uniform(lower, upper), rng.uniform(1, 2, len(self.program.b))
        return np.append(x, z), self.solution(x, z)

    def auxiliary_columns(self) -> Array:
        """Which entries of x cvxpy added, such as epigraph variables."""
        probe, solution = self.probe()
        parts = [dense(solution.primal_vars[each.id]).ravel() for each in self._problem.variables()]
        values = np.concatenate(parts)
        return ~np.isin(abs(probe[: len(self.program.c)]), abs(np.append(values.real, values.imag)))


def _with_unit_bounds(A: sp.csr_array, b: Array, columns: Array, place: int) -> tuple[sp.csr_array, Array]:
    """A and b with the rows 0 ≤ x ≤ 1 for these columns put in at `place`."""
    picks = sp.eye_array(A.shape[1], format="csr")[columns]
    A = sp.vstack([A[:place], picks, -picks, A[place:]], format="csr")
    return A, np.insert(b, place, np.repeat([0.0, 1.0], len(columns)))


def _is_rounding(A: sp.csr_array, b: Array) -> Array:
    """Which equalities are nothing but rounding errors, as the imaginary part of a real trace is."""
    columns = row_peaks(A.T.tocsr())
    return (row_peaks(A, abs(A.data) / columns[A.indices]) <= _ROUNDING) & (abs(b) <= _ROUNDING * peak(b))


def _is_same(one: Structure, other: Structure) -> bool:
    def parts(own: Structure) -> list[Any]:
        arrays = [part for matrix in (own.P, own.A) for part in (matrix.indptr, matrix.indices, matrix.data)]
        cones = [part for cone in own.cones for part in (type(cone).__name__, cone.sizes, getattr(cone, "alphas", 0))]
        return [own.equalities, len(own.cones), *arrays, *cones]

    return all(map(np.array_equal, parts(one), parts(other)))


def _is_rotated(A: sp.csr_array, b: Array, heads: Array, sizes: Array) -> Array:
    """The cones that begin with two rows of equal magnitudes. From those, u and v come back exactly."""
    found = sizes > 2
    if found.any():
        heads = heads[found]
        differences = abs(abs(A[heads]) - abs(A[heads + 1])) @ np.ones(A.shape[1])
        found[found] = (differences == 0) & (abs(b[heads]) == abs(b[heads + 1]))
    return found
