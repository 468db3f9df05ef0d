"""A model in a matrix variable that splits into a regression for each column, against plain cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from convexfit.modeling.regression import splitting

rng = np.random.default_rng(0)
A = rng.normal(size=(30, 4))
Y, F = A @ rng.normal(size=(4, 4)) + rng.normal(size=(30, 4)), rng.normal(size=(4, 4))  # square, to mix up the axes

SPLIT = {
    "plain": lambda X, c: (cp.sum_squares(A @ X - Y), []),
    "Frobenius": lambda X, c: (cp.norm(Y - A @ X, "fro"), [X >= 0, cp.sum(X, axis=0) <= 0.5]),
    "intercepts": lambda X, c: (cp.norm(2 * Y - A @ X - c, "fro") ** 2 / 7 + 3 * cp.sum(cp.abs(X)) + 5, []),
    "outer": lambda X, c: (cp.sum(cp.huber(A @ X + cp.outer(np.ones(30), c) - Y, 0.5)), []),
    "by rows": lambda X, c: (cp.sum_squares(X @ A.T - Y.T), [cp.sum(X, axis=1) == 1, cp.NonNeg(X)]),
    "transposed": lambda X, c: (cp.mean(cp.square(A @ X.T - Y)), [F @ X.T <= 0.1]),
    "smooth": lambda X, c: (cp.sum_squares(Y - A @ X) + cp.sum_squares(cp.diff(X)), [X[1:] <= 0.3]),
    "lengths": lambda X, c: (cp.sum(cp.norm(Y - A @ X, 2, axis=0)), []),
    "weighted": lambda X, c: (cp.sum(np.linspace(1, 2, 30) @ cp.square(Y - A @ X)), []),
    "minimax": lambda X, c: (cp.sum(cp.max(cp.abs(Y - A @ X), axis=0)), []),
}
TIED = {
    "row sums": lambda X, c: (cp.sum_squares(A @ X - Y), [cp.sum(X, axis=1) == 1]),
    "one total": lambda X, c: (cp.sum_squares(A @ X - Y), [cp.sum(X) == 1]),
    "one entry": lambda X, c: (cp.sum_squares(A @ X - Y), [X[0, 0] == 1]),
    "own limits": lambda X, c: (cp.sum_squares(A @ X - Y), [X <= F]),
    "shared intercept": lambda X, c: (cp.sum_squares(A @ X + c[0] - Y), []),
    "row groups": lambda X, c: (cp.sum_squares(A @ X - Y) + 20 * cp.sum(cp.norm(X, 2, axis=1)), []),
    "across": lambda X, c: (cp.sum_squares(A @ X - Y) + 20 * cp.sum_squares(cp.diff(X, axis=1)), []),
    "both ways": lambda X, c: (cp.sum_squares(A @ X - Y) + 20 * cp.sum_squares(X - X.T), []),
    "mixed": lambda X, c: (cp.sum_squares(A @ X @ F - Y), []),
    "root and penalty": lambda X, c: (cp.norm(A @ X - Y, "fro") + cp.sum(cp.abs(X)), []),
    "worst column": lambda X, c: (cp.norm(A @ X - Y, 1), []),
    "shifted": lambda X, c: (cp.sum_squares(A @ X - Y + A[:, :1] @ np.ones((1, 4))), []),
    "target as weights": lambda X, c: (cp.sum_squares(cp.multiply(Y, A @ X) - Y), []),
}


@pytest.fixture(autouse=True)
def however_small(monkeypatch):
    monkeypatch.setattr(splitting, "_FEW_ENTRIES", 0)


def problem_of(model):
    objective, constraints = model(cp.Variable((4, 4), name="X"), cp.Variable(4, name="c"))
    return cp.Problem(cp.Minimize(objective), constraints)


@pytest.mark.parametrize("name", SPLIT | TIED)
def test_values_and_duals(name):
    ours, theirs = (problem_of((SPLIT | TIED)[name]) for _ in range(2))
    result = cf.optimize(ours)
    theirs.solve(solver=cp.CLARABEL, canon_backend="SCIPY")
    assert result.problem == 0 and (result.fits is not None) == (name in SPLIT)
    assert ours.value == pytest.approx(theirs.value, rel=1e-6)
    if name in SPLIT:
        assert ours.value - 1e-7 < result.certificate.lower_bound <= ours.value
        for key, variable in theirs.var_dict.items():
            assert ours.var_dict[key].value == pytest.approx(variable.value, abs=1e-3)
        for own, other in zip(ours.constraints, theirs.constraints, strict=True):
            assert own.dual_value == pytest.approx(other.dual_value, abs=1e-3)


def test_a_parameter_as_the_targets():
    X, targets = cp.Variable((4, 4), nonneg=True), cp.Parameter((30, 4))
    solve = cf.optimizer([], cp.sum_squares(A @ X - targets), targets, X)
    for planted in abs(F), abs(F.T):
        assert solve(A @ planted) == pytest.approx(planted) and len(solve.diagnostics.fits) == 4


def test_a_conflict_is_the_whole_models():
    X = cp.Variable((4, 4))
    limits = [X >= 1, cp.sum(X, axis=0) == 1]
    result = cf.optimize(limits, cp.sum_squares(A @ X - Y))
    assert result.problem == 1 and len(result.conflict) == 2 and X.value is None
