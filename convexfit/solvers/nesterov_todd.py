"""The second-order cones' part of the interior-point method, with Nesterov-Todd scaling.

The rows' values w and the negated duals s both lie in the cones, and s∘w = μe on the central path. Here
a∘b = (aᵀb, a₀b₁ + b₀a₁) is the Jordan product, e = (1, 0) its identity, and J = diag(1, −I). The scaling W has
W s = W⁻¹ w = λ, and plays the part of √(w/s) for an inequality.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..conic.cones import Cones, SecondOrder
from ..linalg.coupling import Coupling
from ..linalg.matrices import Array

# A cone's head starts at least this many times as long as its tail. Empirical: more is better centred, less feasible.
START_MARGIN = 1.5


class ConeStep(NamedTuple):
    scaled_ds: Array  # W ds
    scaled_dw: Array  # W⁻¹ dw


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
        scaling_point = (w + self.J * s) / self.cones.repeat(np.sqrt(2 + 2 * self._dot(w, s)))
        self._to_scaling_point = self._rotation(scaling_point)
        self.eta = np.sqrt(w_norm / s_norm)
        self.lam, self.lam_norm = self._scale(self.s), np.sqrt(w_norm * s_norm)
        self._from_lam = self._rotation(self.J * self.lam / self.lam_norm)
        diagonal = s_norm / w_norm
        weights = 2 * diagonal[self.heads]
        return diagonal, self.cones.coupling((self.J * scaling_point, weights), (self.identity, -weights))

    def step(self, target: Array | float, ds: Array) -> ConeStep:
        """The step with this ds, by the linearised complementarity condition λ + W ds + W⁻¹ dw = target."""
        scaled_ds = self._scale(ds)
        return ConeStep(scaled_ds, target - self.lam - scaled_ds)

    def gap_after(self, step: ConeStep, length: float) -> float:
        """sᵀw."""
        return float((self.lam + length * step.scaled_ds) @ (self.lam + length * step.scaled_dw))

    def advance(self, step: ConeStep, length: float, y: Array) -> None:
        """Move w along the step, and take s from the program's new dual."""
        self.w += length * self._scale(step.scaled_dw)
        self.s = -y[self.rows]

    def corrector_target(self, mu: float, predictor: ConeStep) -> tuple[Array, Array]:
        """x and W x, where λ∘x = μe − W ds ∘ W⁻¹ dw for the predictor's ds and dw."""
        repeat, heads, lam = self.cones.repeat, self.heads, self.lam
        scaled_ds, scaled_dw = predictor
        right = -(repeat(scaled_ds[heads]) * scaled_dw + repeat(scaled_dw[heads]) * scaled_ds)
        right[heads] = mu - self._dot(scaled_ds, scaled_dw)
        # λ∘x = r has x₀ = λᵀJr / λᵀJλ and x₁ = (r₁ − x₀λ₁) / λ₀.
        head = self._dot(self.J * lam, right) / self.lam_norm[heads] ** 2
        x = (right - repeat(head) * lam) / repeat(lam[heads])
        x[heads] = head
        return x, self._scale(x)

    def inverse_step_length(self, step: ConeStep) -> float:
        """One over the longest step that keeps w and s in the cones; not above 0 if every step does."""
        # Map λ to e, and a scaled step to u. Then e + t·u is in the cone while t·(‖u₁‖ − u₀) ≤ 1.
        images = (self._from_lam(each / self.lam_norm) for each in step)
        return float(np.maximum(*(self.cones.lengths(u * self.tails) - u[self.heads] for u in images)).max())

    def _dot(self, a: Array, b: Array) -> Array:
        return np.add.reduceat(a * b, self.heads)

    def _hyperbolic_norm(self, a: Array) -> Array:
        """√(a₀² − ‖a₁‖²), repeated for each row."""
        head, tail = a[self.heads], self.cones.lengths(a * self.tails)
        return self.cones.repeat(np.sqrt((head - tail) * (head + tail)))

    def _rotation(self, toward: Array) -> Callable[[Array], Array]:
        """The hyperbolic rotation that takes e to `toward`."""
        heads, sizes, divisor = self.heads, self.cones.sizes, 1 + toward[self.heads]

        def rotate(a: Array) -> Array:
            head = np.add.reduceat(toward * a, heads)
            result = a + toward * ((head + a[heads]) / divisor).repeat(sizes)
            result[heads] = head
            return result

        return rotate

    def _scale(self, a: Array) -> Array:
        """W a."""
        return self.eta * self._to_scaling_point(a)
