"""Which regressions are left to a sparse solver, and that no surprise from cvxpy gets past the recogniser."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from convexfit.modeling import affine, atoms
from convexfit.modeling.formulas import Formulas
from convexfit.modeling.meaning import as_meant
from convexfit.modeling.regression import auditing
from convexfit.modeling.regression.recognising import Recogniser
from convexfit.modeling.regression.solving import RegressionRoute
from tests.modeling.test_recognition import SPECS, SPELLINGS
from tests.samples import noisy

squares = cp.sum_squares


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def scattered(m, n):
    return sp.random_array((m, n), density=5 / n, rng=0, format="csr") + sp.eye_array(m, n)


def fit(A, loss=squares, penalty=None, limits=lambda x: []):
    x = cp.Variable(A.shape[1])
    return loss(A @ x - normal(A.shape[0])) + (penalty(x) if penalty else 0), limits(x)


def simplex(x):
    return [x >= 0, cp.sum(x, axis=0) == 1]


def many_targets(m, n, targets):
    W = cp.Variable((n, targets))
    return squares(normal(m, n) @ W - normal(m, targets)), simplex(W)


def huber_with_slacks(m, n):
    x, inner, outer = cp.Variable(n), cp.Variable(m), cp.Variable(m)
    return squares(inner) + 2 * cp.norm1(outer), [normal(m, n) @ x - normal(m) == inner + outer]


def control(steps, start):
    state, cost, limits = start, 0, []
    for _ in range(steps):
        state = normal(2, 2) @ state + normal(2, 2) @ (push := cp.Variable(2))
        cost += squares(state - 1) + squares(push)
        limits += [push <= 1, state <= 20]
    return cost, limits


def running_sum(n):
    x = cp.Variable(n)
    return squares(cp.cumsum(x) - normal(n)) + cp.norm1(x), []


def pinned(start):
    path = cp.Variable(10)
    return squares(path - 1) + squares(cp.diff(path)), [path[:2] == start]


FASTER = {
    "small": lambda: many_targets(20, 5, 4),
    "tall": lambda: fit(normal(400, 100), cp.norm1, limits=simplex),
    "square, with limits": lambda: fit(normal(100, 100), limits=simplex),
    "wide lasso": lambda: fit(normal(20, 300), penalty=cp.norm1),
    "large and wide, with a penalty": lambda: fit(normal(100, 600), cp.norm1, cp.tv),
    "large and wide, on a simplex": lambda: fit(normal(100, 600), limits=simplex),
    "sparse and very tall": lambda: fit(scattered(5000, 100), cp.norm1),
    "sparse lasso": lambda: fit(scattered(300, 600), penalty=cp.norm1),
    "a few tall targets": lambda: many_targets(1000, 20, 5),
    "a long signal": lambda: fit(sp.eye_array(6000), penalty=cp.tv),
}
SLOWER = {
    "many short targets": lambda: many_targets(12, 39, 60),
    "a slack for each row": lambda: huber_with_slacks(300, 10),
    "a slack for each row of wider data": lambda: huber_with_slacks(300, 150),
    "wide, with limits alone": lambda: fit(normal(40, 400), limits=lambda x: [x >= 0]),
    "square and exact": lambda: fit(normal(100, 100), cp.norm_inf),
    "sparse and square": lambda: fit(scattered(300, 200), limits=simplex),
    "banded in a dense array": lambda: fit(np.eye(200) + np.eye(200, k=1)),
    "a projection": lambda: fit(sp.eye_array(6000), limits=simplex),
    "more constraints than data": lambda: fit(normal(100, 20), limits=lambda x: [normal(1000, 20) @ x <= 1]),
    "long constraints": lambda: fit(normal(300, 200), limits=lambda x: [normal(250, 200) @ x <= 1]),
    "a running sum": lambda: running_sum(100),
    "many small parts": lambda: control(20, np.ones(2)),
    "a parameter in many places": lambda: control(4, cp.Parameter(2, value=[1, 2])),
    "a state as a parameter": lambda: pinned(cp.Parameter(2, value=[1, 2])),
}


def problem_of(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints))


@pytest.mark.parametrize("name", FASTER)
def test_a_shape_that_solve_is_good_at_is_taken(name):
    assert Recogniser(problem_of(*FASTER[name]()), must_be_faster=True)()


@pytest.mark.parametrize("name", SLOWER)
def test_a_shape_for_a_sparse_solver_is_a_regression_but_is_declined(name):
    problem = problem_of(*SLOWER[name]())
    assert Recogniser(problem)()
    assert RegressionRoute(problem).solve("auto", None, np.inf) is None


def test_a_named_solver_keeps_the_regression():
    found, _ = RegressionRoute(problem_of(*huber_with_slacks(100, 3))).solve("CLARABEL", None, np.inf)
    assert (found.problem, found.solver) == (0, "CLARABEL")


@pytest.mark.parametrize("name", ["many short targets", "many small parts", "a parameter in many places"])
def test_the_outline_declines_before_any_matrix_is_read(name, monkeypatch):
    read = []
    monkeypatch.setattr(affine.Reader, "_read", read.append)
    assert Recogniser(problem_of(*SLOWER[name]()), must_be_faster=True)() is None
    assert read == []


A, b = noisy(16, 4)


def test_an_error_from_cvxpy_declines(monkeypatch):
    huber = cp.huber(A @ cp.Variable(4) - b)
    problem = problem_of(cp.sum(huber))
    assert Recogniser(problem)()
    monkeypatch.delattr(huber, "M")
    assert Recogniser(problem)() is None


@pytest.fixture
def later_release(monkeypatch):
    monkeypatch.setattr(cp, "__version__", "2.0.0rc1")
    assert not auditing.is_tested_release()


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_later_release_that_means_the_same_has_each_loss_recognised(name, later_release):
    assert Recogniser(as_meant(problem_of(*SPELLINGS[name][0](b - A @ cp.Variable(4))), Formulas()))()


@pytest.mark.parametrize("case", SPECS, ids=lambda case: str(case[2]))
def test_a_later_release_that_means_the_same_has_each_spec_recognised(case, later_release):
    (objective, constraints, spec), x = case, cp.Variable(4)
    assert (
        Recogniser(as_meant(problem_of(objective(x), constraints(x) if constraints else []), Formulas()))().spec == spec
    )


@pytest.mark.parametrize("place", ["loss", "budget", "bound"])
def test_an_atom_whose_meaning_has_changed_declines(place, later_release, monkeypatch):
    x = cp.Variable(4)
    kind, problem = {
        "loss": (atoms.Huber, problem_of(cp.sum(cp.huber(A @ x - b)))),
        "budget": (cp.norm1, problem_of(squares(A @ x - b), [cp.norm1(x) <= 1])),
        "bound": (cp.Trace, problem_of(squares(A @ x - b), [cp.Trace(x.reshape((2, 2), order="F")) <= 1])),
    }[place]
    assert Recogniser(problem)()
    numeric = kind.numeric
    monkeypatch.setattr(kind, "numeric", lambda self, values: numeric(self, values) / 2)
    assert Recogniser(problem)() is None
