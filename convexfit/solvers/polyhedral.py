"""Linear constraints as indicator functions. Like a kink, each is then a penalty whose dual lies in a box."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..certify.screening import INDICATORS
from ..linalg.matrices import Array
from ..problem import Constraint, Membership, Penalty


def is_linear(constraint: Constraint) -> bool:
    """Whether it holds only linear equalities and inequalities, with no helper variables."""
    if not isinstance(constraint, Membership) or constraint.set.H is not None:
        return False
    return all(type(cone) in INDICATORS for cone in constraint.set.cones)


def indicator(constraint: Any) -> Penalty | None:
    """Its indicator function, if it is linear and its rows are all of one kind."""
    if not is_linear(constraint) or len(constraint.set.cones) > 1:
        return None
    return Penalty(INDICATORS[type(constraint.set.cones[0])], constraint.operator)


def is_equality(constraint: Constraint) -> bool:
    found: Any = indicator(constraint)
    return found is not None and found.function.upper > 0


class DenseRows(NamedTuple):
    """The rows Mz + offset of some such penalties, whose duals lie between `lower` and `upper`."""

    M: Array
    offset: Array
    lower: Array
    upper: Array
    runs: list[slice]  # the rows of each penalty

    @staticmethod
    def of(terms: Sequence[Any], width: int) -> DenseRows:
        count = sum(each.operator.linear.shape[0] for each in terms)
        rows, run = DenseRows(np.empty((count, width)), np.empty(count), np.empty(count), np.empty(count), []), slice(0)
        for each in terms:
            rows.runs.append(run := slice(run.stop, run.stop + each.operator.linear.shape[0]))
            rows.M[run], rows.offset[run] = each.operator.written_out(width), each.operator.offset
            rows.lower[run], rows.upper[run] = each.function.lower, each.function.upper
        return rows
