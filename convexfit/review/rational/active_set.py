"""An active-set method in exact arithmetic, for the piecewise quadratic problems of `certify/rational.py`.

A row is either held, with v = curvature · y and y inside its limits, or has a fixed y. From the active set of a float
solution it usually ends at once. Where rounding has hidden a tie, it pivots by Bland's rule.
"""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq

from ...certify.rational import Piecewise, times
from ...errors import SolveError
from .algebra import dot, independent, matrix_of, solved

# Constraints become exact penalties, so that every point is feasible. No multiplier of data in float64 is this large.
PENALTY = fmpq(10) ** 400
MOST_STEPS = 2000
ZERO = fmpq(0)


class ActiveSet:
    def __init__(self, problem: Piecewise, start: Sequence[fmpq], kinks: Sequence[int] = ()) -> None:
        """`kinks` are the rows that seem to be 0 at the optimum, the surest first."""
        self.problem, self.rows, self.width = problem, problem.matrix.tolist(), problem.matrix.ncols()
        self.lower = [-PENALTY if each.lower is None else each.lower for each in problem.pieces]
        self.upper = [PENALTY if each.upper is None else each.upper for each in problem.pieces]
        self.curvature = [each.curvature for each in problem.pieces]
        self._hessian: tuple[list[int], list[list[fmpq]]] | None = None
        self._place(start, [kinks[k] for k in independent([self.rows[i] for i in kinks], self.width)])
        for i in kinks:  # those that depend on the others are still 0 there, whatever sign rounding gave them
            self.y[i] = self._clipped(i, ZERO)

    def _place(self, z: Sequence[fmpq], kinks: Sequence[int]) -> None:
        """Give each row the state that its value at z has, but hold these kinks."""
        self.z, self.v, self.y, self.held = list(z), self.problem.at(z), [], set(kinks)
        for i, (v, curvature) in enumerate(zip(self.v, self.curvature, strict=True)):
            slope = v / curvature if curvature else PENALTY * ((v > 0) - (v < 0))
            self.y.append(self._clipped(i, slope))
            if curvature and self.y[i] == slope:
                self.held.add(i)

    def _clipped(self, i: int, y: fmpq) -> fmpq:
        return min(max(y, self.lower[i]), self.upper[i])

    def solve(self, anchor: Sequence[fmpq]) -> tuple[list[fmpq], list[fmpq]]:
        """An optimal z and y. What the first active set leaves free is taken from `anchor`."""
        self.z, self.v = list(anchor), self.problem.at(anchor)
        step, multipliers = self._direction()
        kinks = [i for i in self.held if not self.curvature[i]]
        if multipliers is None:
            self._place(anchor, [i for i in kinks if not self.v[i]])
        else:
            self._place([a + b for a, b in zip(anchor, step, strict=True)], kinks)
        for _ in range(MOST_STEPS):
            if self._advance():
                return self.z, self.y
        raise SolveError(f"No exact optimum was reached in {MOST_STEPS:,} pivots. Use fewer rows, or `solve`.")

    def _direction(self) -> tuple[list[fmpq], dict[int, fmpq] | None]:
        """The step to the optimum of the present pieces, and the kinks' multipliers. Or a ray of descent, and None."""
        kinks = sorted(i for i in self.held if not self.curvature[i])
        for i in self.held:
            self.y[i] = self.v[i] / self.curvature[i] if self.curvature[i] else ZERO
        gradient = times(self.problem.matrix.transpose(), self.y)
        system = [[*row, *(self.rows[i][j] for i in kinks)] for j, row in enumerate(self._curvatures())]
        system += [[*self.rows[i], *[ZERO] * len(kinks)] for i in kinks]
        solution, null = solved(system, [-each for each in (*gradient, *(self.v[i] for i in kinks))])
        if solution is not None:
            return solution[: self.width], dict(zip(kinks, solution[self.width :], strict=True))
        ray = next(each[: self.width] for each in null if dot(each[: self.width], gradient))
        return [-each for each in ray] if dot(ray, gradient) > 0 else ray, None

    def _curvatures(self) -> list[list[fmpq]]:
        """The Hessian of the rows that are held on a parabola."""
        curved = sorted(i for i in self.held if self.curvature[i])
        if self._hessian is None or self._hessian[0] != curved:
            plain = matrix_of([self.rows[i] for i in curved], self.width)
            weighted = matrix_of([[each / self.curvature[i] for each in self.rows[i]] for i in curved], self.width)
            self._hessian = curved, (plain.transpose() * weighted).tolist()
        return self._hessian[1]

    def _advance(self) -> bool:
        """Take one step, up to the first row that changes its piece. True if the point is optimal."""
        step, multipliers = self._direction()
        changes = times(self.problem.matrix, step)
        stops = [
            (stop, i) for i, change in enumerate(changes) if change and (stop := self._stop(i, change)) is not None
        ]
        length, blocking = min(stops, default=(fmpq(1), -1))
        is_blocked = blocking >= 0 and (length < 1 or multipliers is None)
        length = length if is_blocked else fmpq(1)
        self.z = [a + length * b for a, b in zip(self.z, step, strict=True)]
        self.v = [a + length * b for a, b in zip(self.v, changes, strict=True)]
        for i in self.held:
            self.y[i] = self.v[i] / self.curvature[i] if self.curvature[i] else (multipliers or {}).get(i, ZERO)
        if is_blocked:
            self.held ^= {blocking}
            return False
        leaving = next((i for i in multipliers or () if self.y[i] != self._clipped(i, self.y[i])), None)
        if leaving is not None:
            self.held.remove(leaving)
            self.y[leaving] = self._clipped(leaving, self.y[leaving])
        return leaving is None

    def _stop(self, i: int, change: fmpq) -> fmpq | None:
        """The length of the step at which row i leaves its piece, if it does."""
        ahead = self.upper[i] if change > 0 else self.lower[i]
        if i in self.held:
            return (self.curvature[i] * ahead - self.v[i]) / change
        return None if self.y[i] == ahead else (self.curvature[i] * self.y[i] - self.v[i]) / change
