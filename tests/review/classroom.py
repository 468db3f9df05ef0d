"""A simulated class. Its answers, right and wrong, come from plain cvxpy and are labelled without convexfit."""

from collections import Counter
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import convexfit as cf

TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
WAYS = [
    ("as solved", {}),
    *((how, {"decimals": places}) for how in ("rounded", "truncated") for places in (2, 3, 4)),
    *((how, {"digits": count}) for how in ("rounded", "truncated") for count in (3, 4)),
]


class Exercise(NamedTuple):
    """`model(x, **changes)` gives the cvxpy problem, and each of `mistakes` holds the changes that a student made."""

    name: str
    shape: tuple
    model: object
    mistakes: dict
    spec: tuple = ()  # the spec, A and b, if it is set as one
    has_many_optima: bool = False

    def solved(self, accurately=True, **changes):
        x = cp.Variable(self.shape)
        problem = self.model(x, **changes)
        problem.solve("CLARABEL", **TIGHT if accurately else {})
        return x.value, problem.value

    def graded(self, answers, **options):
        if self.spec:
            has_intercept = self.spec[0].intercept
            apart = {name: (z[:-1], z[-1]) if has_intercept else z for name, z in answers.items()}
            return cf.grade(*self.spec, apart, **options)
        x = cp.Variable(self.shape)
        return cf.grade(self.model(x), {name: {x: z} for name, z in answers.items()}, **options)

    def distance(self, z, optimum, value, unit):
        """From the nearest optimum, in units."""
        if not self.has_many_optima:
            return abs((z - optimum) / unit).max()
        x = cp.Variable(self.shape)
        problem = self.model(x)
        is_optimal = problem.objective.expr <= value + 1e-9 * abs(value)
        cp.Problem(cp.Minimize(cp.max(cp.abs(x - z) / unit * unit.min())), [*problem.constraints, is_optimal]).solve(
            "CLARABEL", **TIGHT
        )
        return abs((z - x.value) / unit).max()


def regressions(rng):
    def data(m, n, noise=1.0):
        A = rng.normal(size=(m, n))
        return A, A @ rng.normal(size=n) + noise * rng.normal(size=m)

    def penalised(name, A, b, spec, loss, penalty):
        m, n = A.shape

        def model(x, lam=spec.lam, loss=loss):
            predicted = A @ x[:n] + (x[n] if spec.intercept else 0)
            return cp.Problem(cp.Minimize(loss(predicted) + lam * penalty(x[:n])))

        factors = {"no penalty": 0, "half": 0.5, "double": 2, "mean": m, "another λ": 7.3}
        mistakes = {name: {"lam": factor * spec.lam} for name, factor in factors.items()}
        return Exercise(name, (n + spec.intercept,), model, mistakes, (spec, A, b))

    def squares(b):
        return lambda predicted: cp.sum_squares(b - predicted)

    for name, (A, b), lam in ("small ridge", data(4, 2), 0.5), ("flat ridge", data(2000, 20, 30), 0.01):
        yield penalised(name, A, b, cf.ridge(lam), squares(b), cp.sum_squares)
    A, b = data(40, 8)
    yield penalised("lasso", A, b, cf.lasso(15), squares(b), cp.norm1)
    yield penalised("ridge with intercept", A, b + 3, cf.ridge(2, intercept=True), squares(b + 3), cp.sum_squares)
    y = np.sign(b + 3 * rng.normal(size=40))
    logistic = cf.Spec(cf.Logistic(), cf.SumSquares(), 1.5, intercept=True)
    yield penalised("logistic", A, y, logistic, lambda eta: cp.sum(cp.logistic(-cp.multiply(y, eta))), cp.sum_squares)

    def of_residuals(name, A, b, spec, loss, rows=lambda x: [], **more):
        def model(x, loss=loss, rows=rows):
            return cp.Problem(cp.Minimize(loss(b - A @ x)), rows(x))

        others = {"squares": cp.sum_squares, "l1": cp.norm1, "minimax": lambda r: cp.max(cp.abs(r))}
        mistakes = {name: {"loss": other} for name, other in others.items() if other is not loss}
        mistakes["no constraints"] = {"rows": lambda x: []}
        return Exercise(name, (A.shape[1],), model, mistakes, (spec, A, b), **more)

    A, b = data(25, 4)
    yield of_residuals("l1", A, b, cf.l1_regression(), cp.norm1)
    yield of_residuals("linf", A, b, cf.linf_regression(), lambda r: cp.max(cp.abs(r)))
    twins = np.column_stack([A, A[:, 0]])
    yield of_residuals("twin columns", twins, b, cf.l1_regression(), cp.norm1, has_many_optima=True)
    simplex = cf.l2_regression(constraints=[cf.Bounds(0), cf.SumTo(1)])
    mixed = A @ rng.dirichlet(np.ones(4)) + 0.5 * rng.normal(size=25)
    yield of_residuals("simplex", A, mixed, simplex, cp.sum_squares, lambda x: [x >= 0, cp.sum(x) == 1])


def general(rng):
    G, h, c = rng.uniform(0.5, 3, (4, 3)), rng.uniform(20, 40, 4), rng.uniform(2, 5, 3)

    def production(x, rows=4, sense=cp.Maximize, costs=c):
        return cp.Problem(sense(costs @ x), [G[:rows] @ x <= h[:rows], x >= 0])

    mistakes = {"a limit left out": {"rows": 1}, "minimised": {"sense": cp.Minimize}, "costs": {"costs": c[::-1] ** 3}}
    yield Exercise("production", (3,), production, mistakes)

    supply, demand = rng.uniform(30, 40, 2), rng.uniform(10, 20, 3)
    fares = np.array([[1.0, 2, 4], [2, 3, 1]])

    def transport(X, fares=fares, demand=demand):
        rows = [X >= 0, cp.sum(X, axis=1) <= supply * [0.6, 2], cp.sum(X, axis=0) == demand]
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(fares, X))), rows)

    mistakes = {"fares": {"fares": fares[::-1]}, "demand": {"demand": demand[::-1]}}
    yield Exercise("transport", (2, 3), transport, mistakes, has_many_optima=True)

    F, returns = rng.normal(size=(12, 5)), rng.uniform(0, 4, 5)

    def portfolio(x, risk=1.0, least=0):
        return cp.Problem(cp.Maximize(returns @ x - risk * cp.sum_squares(F @ x)), [cp.sum(x) == 1, x >= least])

    yield Exercise("portfolio", (5,), portfolio, {"half": {"risk": 0.5}, "no risk": {"risk": 0}})

    A, b = rng.normal(size=(3000, 10)), 20 * rng.normal(size=3000)

    def ridge(x, lam=0.05):
        return cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + lam * cp.sum_squares(x)))

    yield Exercise("ridge in cvxpy", (10,), ridge, {"no penalty": {"lam": 0}, "another λ": {"lam": 5}})

    points = rng.normal(size=(30, 3))
    y = np.sign(points @ [1, -1, 0.5] + rng.normal(size=30))

    def svm(w, C=1.0, power=1):
        slack = cp.Variable(30)
        rows = [cp.multiply(y, points @ w) >= 1 - slack, slack >= 0]
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(slack**power)), rows)

    yield Exercise("svm", (3,), svm, {"C": {"C": 0.1}, "squared": {"power": 2}})

    S = np.eye(3) + np.triu(rng.uniform(0.8, 1.6, (3, 3)) * [1, 1, -1], 1)

    def correlation(X, is_definite=True, norm="fro"):
        rows = [X == X.T, cp.diag(X) == 1, *[X >> 0] * is_definite]
        return cp.Problem(cp.Minimize(cp.norm(X - S - S.T + np.eye(3), norm)), rows)

    yield Exercise("correlation", (3, 3), correlation, {"indefinite": {"is_definite": False}, "norm": {"norm": 1}})

    mean = rng.uniform(2, 3)

    def entropy(p, mean=mean):
        return cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, np.arange(1, 7) @ p == mean])

    yield Exercise("entropy", (6,), entropy, {"fair": {"mean": 3.5}, "from 0": {"mean": mean + 1}})

    def ball(x, order=2, radius=5):
        return cp.Problem(cp.Maximize(c @ x), [cp.norm(x, order) <= radius])

    yield Exercise("ball", (3,), ball, {"l1": {"order": 1}, "squared": {"radius": 5**0.5}})


def last_digit(z, decimals=None, digits=None):
    if digits is None:
        return np.full(z.shape, 0.0 if decimals is None else 10.0**-decimals)
    return 10.0 ** (np.floor(np.log10(np.where(z == 0, 1e-300, abs(z)))) + 1 - digits)


def cut(z, how, **precision):
    """As a person would, from the eight decimals that NumPy prints."""
    if how == "as solved":
        return z
    z = z.round(8)
    unit = last_digit(z, **precision)
    counts = (np.round if how == "rounded" else np.trunc)((z / unit).round(7))
    return np.array([float(f"{each:.12g}") for each in (counts * unit).flat]).reshape(z.shape)


def slips(z, rng):
    flat, j = z.flatten(), int(np.argmax(abs(z)))
    typo = flat.copy()
    typo[j] *= 1.1
    noisy = flat * (1 + 0.02 * rng.normal(size=flat.size))
    return {
        name: each.reshape(z.shape)
        for name, each in [("reversed", flat[::-1]), ("sign", -flat), ("typo", typo), ("noise", noisy)]
    }


def outcomes(exercise, rng, **options):
    """For each answer: what it is, how it was cut short, and its verdict.

    A mistake that lies within one last digit of an optimum, before or after its cut, counts as unclear.
    """
    optimum, value = exercise.solved()
    right = {"accurate": optimum, "at the solver's defaults": exercise.solved(accurately=False)[0]}
    wrong = {name: exercise.solved(**changes)[0] for name, changes in exercise.mistakes.items()}
    wrong = {name: z for name, z in wrong.items() if z is not None} | slips(optimum, rng)
    for how, precision in WAYS:
        answers = {name: cut(z, how, **precision) for name, z in (right | wrong).items()}
        for name, review in exercise.graded(answers, **precision, **options).items():
            kind = "right"
            if name in wrong:
                unit = np.maximum(last_digit(answers[name], **precision), 1e-7 * abs(optimum).max())
                distances = (exercise.distance(z, optimum, value, unit) for z in (wrong[name], answers[name]))
                kind = "wrong" if min(distances) > 1 else "unclear"
            yield kind, f"{exercise.name}: {name}, {how} {precision}", review


def simulate(seed, **options):
    """The counts of each kind of answer, the false accepts and the false rejects."""
    rng = np.random.default_rng(seed)
    found = [each for exercise in [*regressions(rng), *general(rng)] for each in outcomes(exercise, rng, **options)]
    accepts = [label for kind, label, review in found if kind == "wrong" and review]
    rejects = [label for kind, label, review in found if kind == "right" and not review]
    return Counter(kind for kind, _, _ in found), accepts, rejects
