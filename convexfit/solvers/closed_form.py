"""The closed forms, for programs whose rows are all squares: least squares, ridge and Tikhonov."""

from __future__ import annotations

import numpy as np
from scipy.linalg import LinAlgError

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point, Program
from ..conic.scaling import Conditioning
from ..data.factor import Factor
from ..errors import SolveError
from ..linalg.matrices import dense, norm, scaled, squares
from ..linalg.newton import Newton
from ..linalg.roots import root
from ..linalg.sparse import Solve
from ..linalg.stack import Stack
from ..regression import Regression
from .base import Clock, Failure

METHODS = ("auto", "primal", "dual", "stacked", "svd")


class ClosedForm:
    """Factorises once; later calls on the same rows, centred on a better point, are iterative refinement.

    `factor` is given for plain least squares, whose solution it already holds.
    """

    is_direct = True

    def __init__(self, method: str = "auto", factor: Factor | None = None) -> None:
        self.method, self.factor = method, factor
        self.name = "closed form" if method == "auto" else f"closed form ({method})"
        self._known: tuple[Conditioning, Stack, Solve] | None = None

    @staticmethod
    def of(problem: Regression) -> ClosedForm:
        has_factor = problem.is_plain and problem.may_factor and problem.is_factorable
        return ClosedForm(factor=problem.factor if has_factor else None)

    def supports(self, problem: Regression) -> bool:
        return problem.has_formula

    def solve(self, conditioned: ScaledProgram, clock: Clock) -> Point:
        program = conditioned.program
        if self.factor is not None:
            y = np.append(np.zeros(self.factor.rank), program.d[-1] / program.curvature[-1])
            return Point(program.z - self.factor.inverse @ program.d[:-1], y, True)
        if self._known is None or self._known[0] != conditioned.conditioning:
            M = Stack.of(*program.matrices())
            try:
                self._known = conditioned.conditioning, M, self._solver(program, M, conditioned.conditioning)
            except LinAlgError as error:
                raise Failure(str(error)) from error
        return _refined(program, *self._known[1:], clock)

    def _solver(self, program: Program, M: Stack, conditioning: Conditioning) -> Solve:
        newton, D, (rows, columns), method = Newton(M), 1 / program.curvature, M.shape, self.method
        count = rows - len(program.origin)
        is_diagonal = all(sub.singleton for sub in program.submatrices if not sub.data)
        is_wide = count < columns and is_diagonal
        if method == "auto":
            affordable = rows * columns <= max(4 * M.dense.size, 50_000 if len(program.origin) else 1_000_000)
            if conditioning == Conditioning.COLUMN and len(program.origin):
                return newton.factor(D, 0.0)
            if not (affordable or (is_wide and len(M.dense))):
                # Large and sparse. Equal damping on every coefficient leads to the solution of least norm.
                loss = squares(program.matrices()[1], D[program.loss]).mean() * (np.arange(columns) < program.n)
                return Newton(M, bool(conditioning)).factor(
                    D, 1e-13 * conditioning, (1e-16 if conditioning else 1e-7) * loss
                )
            method = "svd"
        if method == "dual" or (method == "svd" and is_wide and len(program.origin)):
            _check_memory(self.name, 2 * count**2 + 2 * count * columns)
            top, loss = program.matrices()
            # Without a penalty, a vanishing ridge gives the limit Aᵀ(AAᵀ)⁻¹b.
            ridge = 0.0 if len(program.origin) else 1e-40 * squares(loss).mean() * (np.arange(columns) < program.n)
            return Newton(Stack.apart(top, loss)).bordered(D, 0.0, ridge, "svd" if method == "svd" else "cholesky")
        _check_memory(self.name, 2 * columns**2 + (0 if method == "primal" else 4 * rows * columns))
        if method == "primal":
            return newton.from_inverse(newton.dense_inverse(D, 0.0, 0.0), D)
        weighted = scaled(dense(M.joined()), np.sqrt(D))
        found = root(weighted, 0.0, "svd" if method == "svd" else "qr")
        if not found.inverted and found.condition() > 1e15:
            raise LinAlgError("the columns depend on each other")
        return newton.from_inverse(found.solve, D)


def _check_memory(name: str, entries: int) -> None:
    if entries > 10_000_000:
        import psutil

        if 8 * entries > (free := psutil.virtual_memory().available):
            raise SolveError(
                f"The {name} needs {8e-9 * entries:,.1f} GB for this shape, but {1e-9 * free:,.1f} GB are free. "
                'Use method="auto", which works on the smaller side of A.'
            )


def _refined(program: Program, M: Stack, solve: Solve, clock: Clock) -> Point:
    """Solve, then correct the step and the dual until the corrections stop shrinking."""
    step, y, last = np.zeros(M.shape[1]), np.zeros(M.shape[0]), np.inf
    g, e = program.cost, program.d
    for _ in range(30):
        clock.check()
        dz, dy = solve(g, e)
        size = norm(dz * program.lengths)
        if not size < 10 * last:
            break
        stalled, step, y, last = size > 0.8 * last, step + dz, y + dy, size
        if stalled or size <= 1e-10 * norm(step * program.lengths):
            break
        g, e = program.cost + M.rmatvec(y), program.d + M.matvec(step) - program.curvature * y
    if not np.isfinite(last):
        raise Failure("the matrix is singular to working precision")
    return Point(program.z + step, y, True)
