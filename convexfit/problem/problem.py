"""A spec joined with data."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import SpecError
from ..linalg.matrices import EPS, Array, norm
from ..spec.conjugates import Balls, Box, Conjugate
from ..spec.model import Spec, checked
from . import excerpt, foreign
from .data import Data, refuse_to_collect
from .excerpt import Excerpt, Kept
from .factor import Factor, factor
from .placed import Penalty, write_limit
from .program import Program
from .rotated import Rotated
from .rows import Affine, Link, Rows, multiplier
from .survey import Survey, spreads, survey

# Up to this many entries in A, extra precision costs too little to do without.
SMALL = 20_000


class Problem:
    """Gives the program as seen from any point z: the coefficients, the intercept if any, then helper variables."""

    def __init__(self, spec: Spec, data: Data, reduce: bool = True, boosts: dict[int, Array] | None = None) -> None:
        self.spec, self.data, self._reduce = checked(spec), data, reduce
        self.n = data.columns.count
        self.p = self.n + spec.intercept
        self.loss_shape = spec.loss.conjugate(np.ones(1))
        self.constraint_rows = Rows(self.p, boosts=boosts or {})
        self.limits = [write_limit(self.constraint_rows, each, data.columns) for each in spec.constraints]
        placed = [Penalty.of(term, data.columns) for term in spec.penalty or ()]
        if data.streamed and (self.loss_shape is None or data.A.shape[0] < self.n):
            refuse_to_collect()
        self.survey: Survey = survey(data, spec.intercept, with_gram=self.is_tall and reduce)
        stretch = spreads(data, spec.intercept) if spec.standardize and placed else None
        self.penalties = [replace(each, stretch=stretch) for each in placed]

    def with_lam(self, lam: float) -> Problem:
        """The same problem at another λ, sharing all work on the data."""
        other = copy.copy(self)
        other.spec = replace(self.spec, lam=lam)
        for name in ("_fixed", "fixed_program"):
            vars(other).pop(name, None)
        return other

    def rebalanced(self, program: Program) -> Problem:
        """The same problem, with cvxpy's rotated cones balanced at the program's centre."""
        rotated = [each for each in program.cones if isinstance(each, Rotated) and each.boosts.any()]
        boosts = {int(each.rows[0]): each.balanced(program.d) for each in rotated}
        usable = boosts and all(np.isfinite(each).all() for each in boosts.values())
        return Problem(self.spec, self.data, self._reduce, boosts) if usable else self

    @cached_property
    def _fixed(self) -> tuple[Rows, list[list[Link]]]:
        rows = self.constraint_rows.copy()
        return rows, [each.write(rows, self.spec.lam) for each in self.penalties]

    @cached_property
    def fixed_program(self) -> Program:
        """The penalties and constraints alone."""
        rows = self._fixed[0]
        return rows.program(np.zeros(0), self.n, self.survey.lengths, rows.count)

    @property
    def has_formula(self) -> bool:
        return isinstance(self.loss_shape, Box) and self.loss_shape.is_parabola and self.fixed_program.box.is_parabola

    @property
    def penalty_links(self) -> list[list[Link]]:
        return self._fixed[1]

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing but the loss."""
        return not self._fixed[0].count

    @cached_property
    def is_tall(self) -> bool:
        """Whether the n × n Gram matrix is small beside A."""
        A = self.data.A
        return self.data.streamed or (A.shape[0] >= 3 * self.p and self.p**2 <= max(A.size, 40_000))

    @cached_property
    def is_squared(self) -> bool:
        """Whether the loss depends on the residuals only through their length."""
        shape = self.loss_shape
        return isinstance(shape, Balls) or (isinstance(shape, Box) and shape.is_parabola)

    @property
    def is_factorable(self) -> bool:
        """Whether the factor is affordable. For large sparse data it may be far bigger than A."""
        rows = self.survey.rows
        return self.is_tall or not self.data.sparse or rows * self.p <= 4_000_000 or self.p <= min(rows, 3000)

    @property
    def is_factored(self) -> bool:
        """Whether programs hold the factor in place of the rows."""
        return self._reduce and self.is_squared and (self.is_tall or (self.is_plain and self.is_factorable))

    @property
    def factor(self) -> Factor:
        return factor(self.data, self.spec.intercept)

    def penalty(self, z: Array) -> float:
        """The penalty, without λ."""
        return sum(each.value(z[: self.n]) for each in self.penalties)

    def objective(self, z: Array) -> float:
        point = z[: self.p]
        loss = excerpt.total(self.data, self.spec.loss, lambda block: block.residual(point, True))
        return loss + self.spec.lam * self.penalty(z)

    def size(self, z: Array) -> float:
        """A bound on the length of |A||x| + |c| + |b|, which scales the rounding error of the residuals."""
        return float(abs(z[: self.p]) @ self.survey.lengths + np.sqrt(self.survey.squares[-1]))

    def usual_size(self, z: Array) -> float:
        """Like `size`, but blind to outliers in b."""
        target = self.survey.typical_target * np.sqrt(self.survey.total_weight)
        return float(abs(z[: self.p]) @ self.survey.lengths + min(target, np.sqrt(self.survey.squares[-1])))

    def grain(self, z: Array) -> float:
        """The typical rounding error of one residual."""
        return EPS * self.usual_size(z) / float(np.sqrt(self.survey.total_weight))

    def needs_precision(self, z: Array, length: float) -> bool:
        """Whether cancellation spoils residuals of about this length, so that they need extra precision."""
        size = self.size(z)
        is_exact_fit = length <= 8 * EPS * size and size <= 100 * np.sqrt(self.survey.squares[-1])
        return bool(length < 1e-5 * size and not (is_exact_fit and self.survey.rows * self.p > SMALL))

    @property
    def is_delicate(self) -> bool:
        """Whether a least-squares solution gains digits from refinement in extra precision, at a fair price."""
        return self.is_factored and (self.survey.rows * self.p <= SMALL or self.factor.condition > 3e4)

    def around(self, z: Array | None = None, kept: Kept | None = None) -> Snapshot:
        """The problem as seen from z (by default 0), measured on all the user's rows."""
        z = np.zeros(self.p) if z is None else z
        point, exact = z[: self.p], self.is_delicate
        part = self._excerpt(point, exact, kept)
        penalty = self.spec.lam * self.penalty(z)
        # The larger the penalty's share of the objective, the less the residuals' errors matter.
        if (
            not exact
            and point.any()
            and self.needs_precision(point, self._length(part) * (1 + penalty / (part.loss or 1)))
        ):
            part = self._excerpt(point, exact := True, kept)
        program, links = self.program(z, part)
        return Snapshot(self, program, part, links, part.loss + penalty, exact, kept)

    def _length(self, part: Excerpt) -> float:
        length = float(np.sqrt((part.weights * part.residual) @ part.residual))
        if part.factor or len(part.residual) == self.survey.rows:
            return length
        unit = self.spec.loss.scale * self.spec.loss.value(np.ones(1), np.ones(1))
        rows = self.survey.total_weight
        return max(length, part.loss / unit / np.sqrt(rows) if isinstance(self.loss_shape, Box) else 0)

    def _excerpt(self, point: Array, exact: bool, kept: Kept | None) -> Excerpt:
        if kept is not None:
            return excerpt.sampled(self.data, self.spec.loss, point, exact, kept, self.grain(point))
        if self.is_factored:
            return excerpt.factored(self.data, self.spec.loss, point, exact, self.factor)
        return excerpt.whole(self.data, self.spec.loss, point, exact)

    def program(self, z: Array, part: Excerpt) -> tuple[Program, list[Link]]:
        """The program whose loss is this excerpt at z, and the links from its residuals to rows."""
        rows, loss = self._fixed[0].copy(), self.spec.loss
        fixed = rows.count
        parts = [(np.arange(self.n), part.A), (np.array([self.n]), part.ones[:, None])][: 1 + self.spec.intercept]
        if part.bowl is not None:
            rows.add(Affine([(np.arange(self.p), part.bowl)], np.zeros(len(part.bowl)), 1), Box(-np.inf, np.inf, 1.0))
        # These rows hold −r, so that A serves as it is.
        vector = Affine(parts, -part.residual, len(parts))
        shape: Conjugate | None = loss.conjugate(part.weights)
        if shape is None:
            if part.loss < 0:
                raise SpecError(f"A loss must never be negative, but {loss!r} gave {part.loss:g}. Add a constant.")
            rows.costs.append(foreign.add_ceiling(rows, loss, vector, part.weights, loss.scale, sign=-1))
            links = []
        else:
            links = rows.term(vector, (shape.mirrored() if isinstance(shape, Box) else shape).times(loss.scale))
        return rows.program(z, self.n, self.survey.lengths, fixed, part.slope, part.rest), links


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The problem at one point: the true objective there, and a program that nowhere lies above the true problem."""

    problem: Problem
    program: Program
    part: Excerpt
    links: list[Link]
    objective: float
    exact: bool
    kept: Kept | None

    @property
    def z(self) -> Array:
        return self.program.z

    def slopes(self, y: Array) -> Array:
        """From a dual, the loss's subgradient at each residual of the excerpt."""
        return -multiplier(self.links, len(self.part.residual), y)

    def dual_length(self, y: Array) -> float:
        """The length of the dual on the data's rows, each entry over its weight's root."""
        u = self.slopes(abs(y)) / np.sqrt(self.part.weights)
        # The floor is for a dual that should be 0, and is far too small to hide anything.
        floor = 1e-5 * self.objective / (self.problem.size(self.z) or 1)
        return float(np.hypot(norm(u[:-1] if self.part.factor else u), self.part.rest_dual)) + floor
