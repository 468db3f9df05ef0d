"""The second-order cones' part of the interior-point method, with Nesterov-Todd scaling.

The rows' values w and the negated duals s both lie in the cones, and s∘w = μe on the central path. Here
a∘b = (aᵀb, a₀b₁ + b₀a₁) is the Jordan product, e = (1, 0) its identity, and J = diag(1, −I). The scaling W has
W s = W⁻¹ w = λ, and plays the part of √(w/s) for an inequality.
"""

from __future__ import annotations

import numpy as np

from ..conic.cones import Cones, SecondOrder
from ..linalg.coupling import Coupling
from ..linalg.matrices import Array

# A cone's head starts at least this many times as long as its tail. Empirical: more is better centred, less feasible.
START_MARGIN = 1.5


class ConeIterate:
    """w and s for all the cones. `update_scaling` must be called after they change."""

    def __init__(self, parts: tuple[Cones, ...], d: Array) -> None:
        self.rows = np.concatenate([part.rows for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        self.cones = cones = SecondOrder(self.rows, sizes)
        self.count = len(sizes)
        self.heads = cones.starts
        self.identity = cones.identity
        self.tails = 1 - self.identity  # 1 on the rows after each head
        self.J = 2 * self.identity - 1
        # Start at the rows' values, with the heads raised into the interior, and with sᵀw equal to each cone's size.
        values = d[self.rows]
        self.w = values * self.tails
        self.w[self.heads] = np.maximum(values[self.heads], START_MARGIN * cones.lengths(self.w)) + np.sqrt(sizes)
        self.s = self.identity * cones.repeat(sizes / self.w[self.heads])

    def update_scaling(self) -> tuple[Array, Coupling]:
        """Set W = η·(the rotation to the scaling point p), and return W⁻² = (2 Jp (Jp)ᵀ − 2 eeᵀ + I) / η²."""
        w_norm, s_norm = self._hyperbolic_norm(self.w), self._hyperbolic_norm(self.s)
        w, s = self.w / w_norm, self.s / s_norm
        self.scaling_point = (w + self.J * s) / self.cones.repeat(np.sqrt(2 + 2 * self._dot(w, s)))
        self.eta = np.sqrt(w_norm / s_norm)
        self.lam = self._scale(self.s)
        diagonal = self.eta**-2
        weights = 2 * diagonal[self.heads]
        return diagonal, self.cones.coupling((self.J * self.scaling_point, weights), (self.identity, -weights))

    def value_step(self, target: Array | float, ds: Array) -> Array:
        """The dw that goes with ds, by the linearised complementarity condition w + dw + W² ds = target."""
        return target - self.w - self._scale(self._scale(ds))

    def corrector_target(self, mu: float, ds: Array, dw: Array) -> Array:
        """W x, where λ∘x = μe − W ds ∘ W⁻¹ dw for the predictor's ds and dw."""
        repeat, heads, lam = self.cones.repeat, self.heads, self.lam
        scaled_ds = self._scale(ds)
        scaled_dw = self._rotate(self.J * self.scaling_point, dw) / self.eta
        right = -(repeat(scaled_ds[heads]) * scaled_dw + repeat(scaled_dw[heads]) * scaled_ds)
        right[heads] = mu - self._dot(scaled_ds, scaled_dw)
        # λ∘x = r has x₀ = λᵀJr / λᵀJλ and x₁ = (r₁ − x₀λ₁) / λ₀.
        head = self._dot(self.J * lam, right) / self._hyperbolic_norm(lam)[heads] ** 2
        x = (right - repeat(head) * lam) / repeat(lam[heads])
        x[heads] = head
        return self._scale(x)

    def inverse_step_length(self, a: Array, da: Array) -> float:
        """One over the longest step from a along da that stays in the cones; not above 0 if every step does."""
        # Map a to e, and da to u. Then e + t·u is in the cone while t·(‖u₁‖ − u₀) ≤ 1.
        size = self._hyperbolic_norm(a)
        u = self._rotate(self.J * a / size, da / size)
        return float((self.cones.lengths(u * self.tails) - u[self.heads]).max())

    def _dot(self, a: Array, b: Array) -> Array:
        return np.add.reduceat(a * b, self.heads)

    def _hyperbolic_norm(self, a: Array) -> Array:
        """√(a₀² − ‖a₁‖²), repeated for each row."""
        head, tail = a[self.heads], self.cones.lengths(a * self.tails)
        return self.cones.repeat(np.sqrt((head - tail) * (head + tail)))

    def _rotate(self, toward: Array, a: Array) -> Array:
        """Apply to a the hyperbolic rotation that takes e to `toward`."""
        head = self._dot(toward, a)
        result = a + toward * self.cones.repeat((head + a[self.heads]) / (1 + toward[self.heads]))
        result[self.heads] = head
        return result

    def _scale(self, a: Array) -> Array:
        """W a."""
        return self.eta * self._rotate(self.scaling_point, a)
