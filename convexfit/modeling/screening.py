"""Find the faults in a model that cvxpy would pass over, or report without saying where."""

from __future__ import annotations

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.transforms import indicator

from ..errors import DataError, SpecError, listing
from .atoms import AddExpression
from .trees import Node, all_nodes, nodes, written


def refuse_unset(parameters: Iterable[cp.Parameter]) -> None:
    if unset := [parameter.name() for parameter in parameters if parameter.value is None]:
        raise SpecError(f"Every parameter needs a value; got none for {listing(unset)}. Set its .value first.")


def refuse_nan(data: Iterable[cp.Constant | cp.Parameter]) -> None:
    for leaf in data:
        entries = leaf.value.data if sp.issparse(leaf.value) else leaf.value
        if missing := np.count_nonzero(np.isnan(entries)):
            raise DataError(
                f"The model's data must hold no NaN; got {missing} in an array of shape {leaf.shape}. "
                "Drop or fill those entries."
            )


def is_dcp(problem: cp.Problem) -> bool:
    return all(part.is_dcp() for part in _parts(problem))


def _parts(problem: cp.Problem) -> list[Node]:
    """The objective and the constraints, with those in indicators, which cvxpy 1.8 takes to be convex unseen."""
    enclosed = [each for node in all_nodes(problem) if isinstance(node, indicator) for each in node.args]
    return [problem.objective, *problem.constraints, *enclosed]


def culprit(problem: cp.Problem) -> tuple[Node, str]:
    """The smallest part of a problem that breaks the rules of convexity, and a sentence about it."""
    part = next(part for part in _parts(problem) if not part.is_dcp())
    place = "the objective" if part is problem.objective else f"the constraint {written(part)}"
    for node in nodes(part.args):
        if isinstance(node, AddExpression | cp.Problem):  # the fault is in one of its parts
            continue
        if not node.is_dcp() and all(arg.is_dcp() for arg in node.args):
            return node, f"{written(node)} in {place} is neither convex nor concave by cvxpy's rules"
    if isinstance(part, cp.Minimize | cp.Maximize):
        wanted = "convex" if isinstance(part, cp.Minimize) else "concave"
        node = part.expr
        while isinstance(node, AddExpression):
            node = next(arg for arg in node.args if not getattr(arg, f"is_{wanted}")())
        return node, f"{written(node)} in the objective must be {wanted}, and by cvxpy's rules it is not"
    need = "a convex side below a concave one" if isinstance(part, cp.constraints.Inequality) else "affine sides"
    return part, f"{place} needs {need}"
