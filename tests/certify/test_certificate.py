"""The certificate against engines that lie."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import convexfit as cf
from convexfit import solving
from convexfit.certify.certificate import certify
from convexfit.engines.choice import Route
from convexfit.engines.conditioning import Frame
from convexfit.engines.engine import Clock, Effort, Point
from convexfit.engines.interior import InteriorPoint
from convexfit.engines.polish import polish
from convexfit.ledger import Ledger
from convexfit.problem import Problem
from convexfit.problem.data import prepare
from tests.samples import noisy

SPECS = {
    "l1": cf.l1_regression(intercept=True),
    "l2": cf.l2_regression(),
    "linf": cf.linf_regression(),
    "ridge": cf.ridge(3),
    "lasso": cf.lasso(9, intercept=True),
    "redundant": cf.Spec(cf.Huber(1), constraints=[cf.SumTo(1), cf.SumTo(1), cf.Bounds(lower=-5)]),
    "groups": cf.Spec(cf.Norm2(), cf.GroupNorm([[0, 1], [2, 3, 4]])),
}
each_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


@pytest.fixture(autouse=True)
def unwarned():
    with np.errstate(all="ignore"):
        yield


def solved(spec, A, b):
    problem = Problem(spec, prepare(A, b))
    frame = Frame(problem.around().program)
    return problem, polish(frame, InteriorPoint().solve(frame, Clock()), Clock())


def nudged(problem, z, size):
    """A feasible point near z."""
    return z + size * abs(z[: problem.n]).max() * np.pad([1, -1], (0, len(z) - 2))


@each_spec
@pytest.mark.parametrize("units", [(1, 1), (1e-8, 1e8), (1e8, 1e-8)])
def test_right_and_wrong_points_at_any_scale(spec, units):
    A, b = noisy()
    if spec.penalty or spec.constraints:
        spec, units = cf.Spec(1 / units[0] * spec.loss, spec.penalty, spec.lam / units[0], spec.constraints), (1, 1)
    problem, (z, y, _) = solved(spec, A * units[0], b * units[1])
    assert certify(problem.around(z), y, 1e-8)[0].verdict == "optimal"
    assert certify(problem.around(nudged(problem, z, 0.01)), y, 1e-8)[0].verdict == "undetermined"


@each_spec
@given(seed=st.integers(0, 10**6), power=st.integers(-12, 300), rows=st.sampled_from([8, 50]))
def test_no_dual_proves_too_much(spec, seed, power, rows):
    rng = np.random.default_rng(seed)
    problem, (z, y, _) = solved(spec, *noisy(rows))
    wrong = problem.around(nudged(problem, z, 0.1))
    junk = 10.0**power * rng.normal(size=len(y)) * (rng.random(len(y)) < rng.random())
    cancelling = 10.0**power * np.pad([1, -1], (0, len(y) - 2))
    for dual in (y + junk, junk, y + cancelling, y * 10.0**power, y * np.nan, wrong.program.slopes() + cancelling):
        certificate = certify(wrong, dual, 1e-8)[0]
        assert certificate.verdict == "undetermined"
        assert certificate.lower_bound <= problem.objective(z) * (1 + 1e-6)


@pytest.mark.parametrize(
    "spec", [cf.l1_regression(), cf.l2_regression(), cf.linf_regression()], ids=["l1", "l2", "linf"]
)
@pytest.mark.parametrize("size", [1e10, 1e15, 1e17, 1e30])
def test_a_huge_answer_buys_no_allowance(spec, size):
    A, b = noisy(50, 3)
    problem, (z, y, _) = solved(spec, A[:, [0, 0, 1, 2]], b)
    z[:4] += [size, -size, 0.05, 0]
    assert certify(problem.around(z), y, 1e-8)[0].verdict != "optimal"


def test_a_point_outside_the_constraints_is_infeasible():
    problem, (z, y, _) = solved(SPECS["redundant"], *noisy())
    certificate = certify(problem.around(z + 1e-7), y, 1e-8)[0]
    assert certificate.verdict == "infeasible" and 1e-8 < certificate.violation < 1e-6


class Liar:
    name, is_direct = "liar", False

    def __init__(self, lie):
        self.lie = lie

    def solve(self, frame, clock):
        z, y, _ = polish(frame, InteriorPoint().solve(frame, clock), clock)
        return Point(*self.lie(z, y), settled=True)


LIES = {
    "wrong point": lambda z, y: (1.5 * z, y),
    "no point": lambda z, y: (np.nan * z, y),
    "corrupt dual": lambda z, y: (z, 1e9 * np.flip(y)),
    "no dual": lambda z, y: (z + 1, np.nan * y),
    "short dual": lambda z, y: (z + 1, y[:2]),
}


@each_spec
@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("polishes", [True, False])
def test_a_lying_engine_gets_no_wrong_answer_through(spec, lie, polishes, monkeypatch):
    A, b = noisy()
    optimum = cf.solve(spec, A, b).objective
    if not polishes:
        monkeypatch.setattr(solving._Route, "polish", lambda self, frame, point: point._replace(settled=True))
    try:
        fit = solving.follow(
            [Route(Liar(LIES[lie]), Effort.COLUMN)], Ledger(Problem(spec, prepare(A, b)), 1e-8, Clock())
        )
    except cf.SolveError as error:
        assert "liar" in str(error) and (error.fit is None or error.fit.certificate.verdict != "optimal")
    else:
        assert fit.objective == pytest.approx(optimum, rel=1e-8)
        assert polishes or lie == "corrupt dual"


def test_auto_falls_back_on_cvxpy(monkeypatch):
    monkeypatch.setattr(
        InteriorPoint, "solve", lambda self, frame, clock: Point(np.nan * frame.program.z, frame.program.d)
    )
    fit = cf.solve(cf.l1_regression(), *noisy())
    assert fit.solver == "CLARABEL" and "interior point failed" in fit.steps[1]
