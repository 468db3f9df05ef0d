"""The search for an answer, among solvers that lie, crash or take too long."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from convexfit.modeling.general import choosing, compiled, native, runs, search
from convexfit.modeling.general.outcome import Answer


def disc():
    x = cp.Variable(2)
    return [cp.norm(x - 2) <= 1], x[0]


@pytest.mark.parametrize("claim", ["optimal", "infeasible", "unbounded"])
def test_a_solver_that_lies(monkeypatch, claim):
    honest = native._clarabel

    def lying(program, call):
        found = honest(program, call)
        return found._replace(status=claim, x=2 * found.x + 1)

    monkeypatch.setattr(native, "_clarabel", lying)
    assert cf.optimize(*disc(), solver="CLARABEL").problem == 4
    found = cf.optimize(*disc())
    assert found.solver != "CLARABEL" and found.objective == pytest.approx(1)


def test_a_panic_is_one_failed_attempt(monkeypatch):
    class PanicException(BaseException): ...

    def panicking(program, call):
        raise PanicException("index out of bounds")

    monkeypatch.setattr(native, "_clarabel", panicking)
    assert cf.optimize(*disc()).objective == pytest.approx(1)
    found = cf.optimize(*disc(), solver="CLARABEL")
    assert found.problem == 9 and "index out of bounds" in found.info


def test_a_slow_solver_gives_way_and_comes_back_last(monkeypatch):
    """On a simulated clock, HiGHS needs a minute and the others fail."""
    now, turns, honest = [0.0], [], runs.run
    monkeypatch.setattr(search.time, "perf_counter", lambda: now[0])

    def slow(program, call):
        if not program.c.any() or program.b.size > 2:  # a side question
            return honest(program, call)
        turns.append(call.backend.name)
        if call.backend.name != "HIGHS":
            return Answer(cp.SOLVER_ERROR)
        now[0] += min(call.seconds, 60)
        return honest(program, call) if call.seconds > 60 else Answer(cp.USER_LIMIT)

    monkeypatch.setattr(runs, "run", slow)
    x = cp.Variable(2)
    assert cf.optimize([x >= 1], cp.sum(x)).objective == 2
    assert turns == ["HIGHS", "PIQP", "PIQP", "CLARABEL", "CLARABEL", "HIGHS"]
    assert now[0] < 75


def test_many_small_matrices_go_to_clarabel_and_one_large_one_to_scs():
    def first(*orders):
        blocks = [cp.Variable((k, k), PSD=True) for k in orders]
        program = compiled.Compiled(cp.Problem(cp.Minimize(sum(map(cp.trace, blocks))))).program
        return choosing.turns(program.structure, None)[0][0].name

    assert (first(*[4] * 60), first(60)) == ("CLARABEL", "SCS")


def test_a_surprise_from_cvxpy_is_a_failure_and_no_guess(monkeypatch):
    honest = cp.Problem.get_problem_data

    def changed(self, *args, **options):
        data, *rest = honest(self, *args, **options)
        return {**data, "b": np.append(data["b"], 0)}, *rest

    monkeypatch.setattr(cp.Problem, "get_problem_data", changed)
    found = cf.optimize(*disc())
    assert found.problem == 9 and cp.__version__ in found.info
