"""Whether an expression is symmetric, or real, whatever the values of its variables.

cvxpy's own rules miss AᵀP + PA, block matrices and trace(CH). So the expression is evaluated at one random point: an
affine identity that holds there holds everywhere, with probability 1. No variable's value is touched.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from ..linalg.matrices import Array, dense, peak
from .atoms import Atom, MulExpression
from .trees import Node, reading
from .variables import is_sdpvar

# Variables of this size leave no trace of the constant term, and a power of two changes no digit.
_HUGE = 2.0**200
# Data that were meant to be symmetric, such as a computed inverse, may have lost half their digits or more.
_ASYMMETRY = 1e-6
# An imaginary part is dropped only if it can be the rounding error of a long sum.
_IMAGINARY_NOISE = 1e-10
# The relative error of a few additions.
_ROUNDING = 1e-12


def is_symmetric(matrix: Node) -> bool:
    """Whether a square matrix is symmetric. A square parameter counts as symmetric unless its value is not."""
    return _symmetric_parts(matrix) is not None


def has_two_orders(matrix: Node) -> bool:
    """Whether `matrix <= 0` may well be a semidefinite constraint, and would then differ from the entrywise one."""
    parts = _symmetric_parts(matrix)
    if parts is None:
        return False
    if all(map(_is_diagonal, parts)):
        return False
    linear, _ = parts
    return not _is_broadcast(linear)


def is_real(expression: Node) -> bool:
    """Whether an expression of complex parts has no imaginary part."""
    parts = _Probe(expects_symmetry=False).parts(expression)
    return all(peak(part.imag) <= _IMAGINARY_NOISE * peak(part) for part in parts)


def _symmetric_parts(matrix: Node) -> tuple[Array, Array] | None:
    probe = _Probe(expects_symmetry=True)
    linear = probe.linear_part(matrix)
    if not _mirrors(linear, peak(linear)):
        return None
    constant = probe.constant_part(matrix)
    # Constants that cancel leave only noise, which must not be measured against itself.
    return (linear, constant) if _mirrors(constant, max(peak(constant), peak(linear))) else None


def _mirrors(matrix: Array, size: float) -> bool:
    return bool(np.isfinite(size)) and peak(matrix - matrix.conj().T) <= _ASYMMETRY * size


def _is_diagonal(matrix: Array) -> bool:
    return np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


def _is_broadcast(matrix: Array) -> bool:
    """Whether the entries are aᵢ + aⱼ, as in `t >= distances` or `r[:, None] + r[None, :] <= distances`."""
    halves = matrix.diagonal() / 2
    return peak(matrix - np.add.outer(halves, halves)) <= _ROUNDING * peak(matrix)


class _Probe:
    """One random point. Whatever is not affine counts as a variable of its own, with no structure."""

    def __init__(self, expects_symmetry: bool) -> None:
        self._expects_symmetry = expects_symmetry
        self._random = np.random.default_rng(0)
        self._drawn: dict[int, Array] = {}

    def parts(self, node: Node) -> tuple[Array, Array]:
        return self.linear_part(node), self.constant_part(node)

    def linear_part(self, node: Node) -> Array:
        with np.errstate(all="ignore"):
            found = dense(self._value(node, _HUGE, {})) / _HUGE
        # What is left of a constant term is far below any coefficient, and must not pass for one.
        return np.where(np.abs(found) < _HUGE**-0.5, 0, found)

    def constant_part(self, node: Node) -> Array:
        with np.errstate(all="ignore"):
            return dense(self._value(node, 0.0, {}))

    def _value(self, node: Node, scale: float, known: dict[int, Any]) -> Any:
        if id(node) not in known:
            known[id(node)] = self._evaluated(node, scale, known)
        return known[id(node)]

    def _evaluated(self, node: Node, scale: float, known: dict[int, Any]) -> Any:
        if isinstance(node, cp.Constant):
            return node.value
        if isinstance(node, cp.Parameter):
            return self._sample(node)
        if not (isinstance(node, Atom) and (node.is_atom_affine() or node.is_constant())):
            return scale * self._sample(node)
        args = [self._value(arg, scale, known) for arg in node.args]
        if type(node) is not MulExpression:  # only a matrix product is sure to take sparse data
            args = list(map(dense, args))
        return dense(node.numeric(args)).reshape(node.shape)

    def _sample(self, node: Node) -> Array:
        if id(node) not in self._drawn:
            self._drawn[id(node)] = self._draw(node)
        return self._drawn[id(node)]

    def _draw(self, node: Node) -> Array:
        # Positive numbers are in the domain of any function of a parameter.
        sample: Array = self._random.uniform(1, 2, node.shape)
        if node.is_imag():
            sample = 1j * sample
        elif node.is_complex():
            sample = sample + 1j * self._random.uniform(1, 2, node.shape)
        is_square = node.ndim == 2 and node.shape[0] == node.shape[1]
        if not is_square or not isinstance(node, cp.Variable | cp.Parameter):
            return sample
        if node.attributes["diag"]:
            return np.diag(sample.diagonal())
        if node.is_hermitian() or self._may_be_symmetric(node):
            return sample + sample.conj().T
        return sample + sample.T if node.is_symmetric() else sample

    def _may_be_symmetric(self, leaf: Node) -> bool:
        if not self._expects_symmetry or isinstance(leaf, cp.Variable) or is_sdpvar(leaf):
            return False
        with reading([leaf]):
            return leaf.value is None or _mirrors(dense(leaf.value), peak(dense(leaf.value)))
