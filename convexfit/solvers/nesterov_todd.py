"""The interior-point method's share for second-order cones, with Nesterov-Todd scaling.

The rows' values w and the negated duals s both lie in the cones, and s∘w = μ on the central path, where
a∘b = (aᵀb, a₀b₁ + b₀a₁). The scaling W has W s = W⁻¹ w = λ, and plays the part of √(w/s) for an inequality.
"""

from __future__ import annotations

import numpy as np

from ..conic.cones import Cones, SecondOrder
from ..linalg.coupling import Coupling
from ..linalg.matrices import Array


class ConePath:
    def __init__(self, parts: tuple[Cones, ...], d: Array) -> None:
        rows, sizes = (np.concatenate([getattr(each, name) for each in parts]) for name in ("rows", "sizes"))
        self.cones = cones = SecondOrder(rows, sizes)
        self.rows, self.count, self.heads, self.unit = rows, len(sizes), cones.starts, cones.inward()
        self.mirror = 2 * self.unit - 1
        self.w = d[rows] * (1 - self.unit)
        self.w[self.heads] = np.maximum(d[rows][self.heads], 1.5 * cones.lengths(self.w)) + np.sqrt(sizes)
        self.s = self.unit * cones.each(sizes / self.w[self.heads])

    def _dot(self, a: Array, b: Array) -> Array:
        return np.add.reduceat(a * b, self.heads)

    def _size(self, a: Array) -> Array:
        """√(a₀² − ‖a₁‖²), repeated for each row."""
        head, body = a[self.heads], self.cones.lengths(a * (1 - self.unit))
        return self.cones.each(np.sqrt((head - body) * (head + body)))

    def _boost(self, toward: Array, a: Array) -> Array:
        """The hyperbolic rotation that takes the cone's axis to `toward`."""
        each, head = self.cones.each, self._dot(toward, a)
        result = a + toward * each((head + a[self.heads]) / (1 + toward[self.heads]))
        result[self.heads] = head
        return result

    def weights(self) -> tuple[Array, Coupling]:
        """W⁻² as a diagonal and a coupling."""
        w_size, s_size = self._size(self.w), self._size(self.s)
        w, s = self.w / w_size, self.s / s_size
        self.axis = (w + self.mirror * s) / self.cones.each(np.sqrt(2 + 2 * self._dot(w, s)))
        self.stretch = np.sqrt(w_size / s_size)
        self.scaled = self._scale(self.s)
        diagonal = self.stretch**-2
        shares = 2 * diagonal[self.heads]
        return diagonal, self.cones.coupling((self.mirror * self.axis, shares), (self.unit, -shares))

    def _scale(self, a: Array) -> Array:
        return self.stretch * self._boost(self.axis, a)

    def change(self, aim: Array | float, ds: Array) -> Array:
        """The change in w that goes with ds."""
        return aim - self.w - self._scale(self._scale(ds))

    def aim(self, mu: float, ds: Array, dw: Array) -> Array:
        """W (λ \\ (μ − W ds ∘ W⁻¹ dw)): the corrector's pull."""
        each, heads, lam = self.cones.each, self.heads, self.scaled
        a, b = self._scale(ds), self._boost(self.mirror * self.axis, dw) / self.stretch
        wanted = -(each(a[heads]) * b + each(b[heads]) * a)
        wanted[heads] = mu - self._dot(a, b)
        head = self._dot(self.mirror * lam, wanted) / self._size(lam)[heads] ** 2
        quotient = (wanted - each(head) * lam) / each(lam[heads])
        quotient[heads] = head
        return self._scale(quotient)

    def shrinkage(self, a: Array, da: Array) -> float:
        """One over the longest step along da that stays in the cones; not above 0 if any step does."""
        size = self._size(a)
        seen = self._boost(self.mirror * a / size, da / size)
        return float((self.cones.lengths(seen * (1 - self.unit)) - seen[self.heads]).max())
