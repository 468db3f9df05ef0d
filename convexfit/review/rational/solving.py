"""From a spec to its proved optimum: take the active set of the float solution, and check it exactly."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from ...certify.rational import Piecewise, proved_optimum
from ...errors import SolveError
from ...linalg.matrices import Array, peak
from ...regression import Regression
from ...solving import solve_problem
from ..coefficients import point_of
from .active_set import ActiveSet
from .stating import Statement
from .uniqueness import is_unique
from .values import rational

# A row of the float solution seems to be 0 within this share of its terms. A wrong guess only costs pivots.
SEEMS_ZERO = 1e-9
# An entry that the optimum leaves free keeps this many digits of the float solution.
FREE_DIGITS = 3


def solved(problem: Regression, given: tuple[Any, Any, Any]) -> tuple[list[Fraction], Fraction, bool]:
    """The optimal point, its objective, and whether it is the only one."""
    stated = Statement(problem, given).piecewise()
    matrix, offsets = np.array(stated.matrix.tolist(), float), np.array(stated.offsets, float)
    start = _with_helpers(_float_optimum(problem), matrix, offsets, stated)
    method = ActiveSet(stated, list(map(rational, start)), _kinks(start, matrix, offsets, stated))
    z, y = method.solve([rational(float(f"{each:.{FREE_DIGITS}g}")) for each in start])
    if (objective := proved_optimum(stated, z, y)) is None:
        raise SolveError(
            "The constraints can be met in floats, but no point meets them exactly. Each float is read as its "
            "shortest decimal, so 1/3 is 0.3333333333333333. Write the constraints in whole numbers."
        )
    return list(map(_fraction, z[: problem.p])), _fraction(objective), is_unique(stated, z, y, problem.p)


def _float_optimum(problem: Regression) -> Array:
    """It need not be certified, since it only guides the search."""
    try:
        return point_of(solve_problem(problem))
    except SolveError as error:
        return np.zeros(problem.p) if error.fit is None else point_of(error.fit)


def _with_helpers(point: Array, matrix: Array, offsets: Array, stated: Piecewise) -> Array:
    """Each helper variable in turn gets the least value that the rows which hold only it and earlier ones allow."""
    z = np.append(point, np.zeros(matrix.shape[1] - len(point)))
    is_limit = np.array([each.lower is None and not each.curvature for each in stated.pieces])
    for j in range(len(point), len(z)):
        rows = is_limit & (matrix[:, j] > 0) & ~matrix[:, j + 1 :].any(axis=1)
        z[j] = (-(matrix[rows] @ z + offsets[rows]) / matrix[rows, j]).max() if rows.any() else 0.0
    return z


def _kinks(z: Array, matrix: Array, offsets: Array, stated: Piecewise) -> list[int]:
    """The rows with a kink that seem to be 0 at z, the nearest first."""
    terms = abs(matrix) @ (abs(z) + SEEMS_ZERO**0.5 * peak(z)) + abs(offsets)
    shares = abs(matrix @ z + offsets) / np.where(terms > 0, terms, 1)
    has_kink = [not each.curvature and (each.lower is None or each.lower != each.upper) for each in stated.pieces]
    return [i for i in np.argsort(shares, kind="stable").tolist() if has_kink[i] and shares[i] <= SEEMS_ZERO]


def _fraction(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))
