"""Where cvxpy's value of an expression cannot be trusted, though the cone program that it compiles to is right.

A function such as x²/t or xᵀP⁻¹x has a limit where its denominator is singular, and an optimum often lies there. cvxpy
divides all the same, which gives anything from an exception to a plausible wrong number.
"""

from __future__ import annotations

import numpy as np
from cvxpy.transforms.partial_optimize import PartialProblem

from ..linalg.matrices import dense
from .atoms import KLDiv, MatrixFrac, Perspective, QuadOverLin, RelEntr
from .trees import Node

# Below this share of its scale, a denominator may be a solver's error: the square root of its usual tolerance.
NEARLY_SINGULAR = 1e-4


def has_unsound_value(node: Node) -> bool:
    """Whether an atom's value is an approximation, takes a solver, or may be finite and wrong at its domain's edge."""
    if type(node) is MatrixFrac:
        return not node.args[1].is_constant()
    return type(node) in (Perspective, PartialProblem) or bool(getattr(node, "quad_approx", None))


def is_at_edge(node: Node, scale: float) -> bool:
    """Whether an atom's denominator is nearly singular at the variables' values, which are at most `scale`."""
    if type(node) not in (MatrixFrac, QuadOverLin, RelEntr, KLDiv) or node.args[1].is_constant():
        return False
    denominator = dense(node.args[1].value)
    spectrum = np.linalg.eigvalsh(denominator) if type(node) is MatrixFrac else denominator
    return bool(spectrum.min() <= NEARLY_SINGULAR * max(spectrum.max(), scale))
