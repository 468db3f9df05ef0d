"""The checker of cone programs, given points and rays that no solver made."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from convexfit.certify.general.optimality import certify
from convexfit.certify.general.rays import is_conflict, is_descent
from convexfit.certify.general.residuals import is_in_cones
from convexfit.certify.general.units import ties, units
from convexfit.cone_program import ConeProgram, Point, Structure
from convexfit.convex.cones import Exponential, Power, Rotated, SecondOrder, Semidefinite

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
seeded = settings(max_examples=40, deadline=None, derandomize=True)
ROOT = np.sqrt(2)
# Each cone with a slack and a dual that are on the boundary and orthogonal.
FACES = {
    "second-order": (SecondOrder(np.array([3])), [5, 3, 4], [5, -3, -4]),
    "rotated": (Rotated(np.array([3])), [1, 4, 4], [4, 1, -2]),
    "semidefinite": (Semidefinite(np.array([3])), [1, 2 * ROOT, 4], [4, -2 * ROOT, 1]),
    "exponential": (Exponential(np.array([3])), [0, 1, 1], [-1, -1, 1]),
    "power": (Power(np.array([3]), np.array([0.25, 0.75, 0])), [1, 1, 1], [0.25, 0.75, -1]),
}


def program_of(A, b, c, P=None, equalities=0, cones=(), d=0.0):
    A = sp.csr_array(np.array(A, float))
    P = sp.csr_array((A.shape[1],) * 2 if P is None else np.array(P, float))
    return ConeProgram(Structure(P, A, equalities, cones), np.array(c, float), d, np.array(b, float))


def point_of(*parts):
    return Point(*(np.array(part, float) for part in parts))


def planted(seed, cone=None):
    """A program in whole numbers, with the point that meets its optimality conditions exactly."""
    rng = np.random.default_rng(seed)
    cones, curved_s, curved_z = ((), [], []) if cone is None else ((FACES[cone][0],), *FACES[cone][1:])
    s, z = np.r_[0, 0, 0, 3, 5, curved_s], np.r_[rng.choice([-2, 3]), 1, 4, 0, 0, curved_z]
    A, x, root = (
        rng.integers(1, 9, (len(s), 6)) * rng.choice([-1, 1], (len(s), 6)),
        rng.integers(1, 9, 6),
        np.eye(6)[:2],
    )
    P = root.T @ root * (seed % 2)
    return program_of(A, s - A @ x, A.T @ z - P @ x, P, 1, cones), point_of(x, z, curved_s)


def in_other_units(program, point, rng):
    structure = program.structure
    rows = np.exp2(ties(structure) @ (4.0 * rng.integers(-8, 9, len(program.b))))
    columns, factor = np.exp2(rng.integers(-30, 31, len(program.c))), 2.0 ** rng.integers(-30, 31)
    A, P = rows[:, None] * structure.A.toarray() * columns, factor * np.outer(columns, columns) * structure.P.toarray()
    moved = program_of(A, rows * program.b, factor * columns * program.c, P, structure.equalities, structure.cones)
    return moved, Point(point.x / columns, factor * point.z / rows, point.s * rows[structure.linear :])


@seeded
@given(st.integers(0, 999), st.sampled_from([None, *FACES]))
def test_the_optimum_passes_and_a_spoilt_one_fails_in_any_units(seed, cone):
    program, point = in_other_units(*planted(seed, cone), rng := np.random.default_rng(seed))
    judgement = certify(program, point, 1e-8)
    assert judgement.is_optimal
    assert judgement.certificate.lower_bound == pytest.approx(program.objective(point.x), rel=1e-11)
    x, z, s = point
    jitter = 1 + 1e-4 * rng.choice([-1, 1], len(x))
    for spoilt in [
        (x * jitter, z),
        (x, 1.001 * z),
        (1e12 * x, z),
        (x, 1e12 * z),
        (0 * x, 0 * z),
        (x, -z),
        (x * np.nan, z),
    ]:
        assert not certify(program, Point(*spoilt, s), 1e-8).is_optimal
        assert not certify(program, Point(*spoilt, s), 1e-8, witness=spoilt[0]).is_optimal
    assert not is_conflict(program, z)


@pytest.mark.parametrize("name", FACES)
def test_each_cone_and_its_dual_end_where_they_should(name):
    cone, s, z = FACES[name]
    structure, s, z = (
        program_of(np.eye(3), [0] * 3, [0] * 3, cones=(cone,)).structure,
        np.array(s, float),
        np.array(z, float),
    )
    assert abs(s @ z) < 1e-14
    for values, normal, dual in ((s, z, False), (z, s, True)):
        assert is_in_cones(structure, values, dual=dual)
        assert is_in_cones(structure, cone.centre, dual=dual)
        assert not is_in_cones(structure, values - 1e-10 * normal, dual=dual)


def test_errors_of_opposite_signs_do_not_cancel():
    """min x₀ + x₁ over x₀ + (1 + 1e-7)·x₁ ≥ 2 and x ≥ 0, whose optimum is not (1, 1), though xᵀr = 0 there."""
    program = program_of([[1 - 1e-7, 1 + 1e-7], [1, 0], [0, 1]], [-2, 0, 0], [1, 1])
    assert not certify(program, point_of([1, 1], [1, 0, 0]), 1e-8, witness=np.ones(2)).is_optimal


def test_an_inexact_point_needs_a_witness_that_agrees():
    program, (x, z, s) = planted(0, "second-order")
    inexact = Point(x, z * (1 + 1e-8), s)
    assert not certify(program, inexact, 1e-5).is_optimal
    assert certify(program, inexact, 1e-5).certificate.lower_bound == -np.inf
    assert certify(program, inexact, 1e-5, witness=x).is_optimal
    assert not certify(program, inexact, 1e-5, witness=1.01 * x).is_optimal


def test_the_objective_as_written_counts():
    program, point = planted(0, "rotated")
    assert not certify(program, point, 1e-6, written=program.objective(point.x) + 1).is_optimal


@pytest.mark.parametrize("offset", [0, 1.7e9, 1.7e12])
def test_an_offset_hides_no_violation(offset):
    program = program_of([[1, 0], [-1, 1], [0, -1]], [-offset, -120, offset + 119], [0, 0])
    for x in ([0, 119], [0, 120], [-0.3, 119.3]):
        assert not certify(program, point_of(offset + np.array(x), [0, 0, 0]), 1e-8).is_optimal
    assert is_conflict(program, np.ones(3))


def test_an_offset_does_not_pass_a_small_objective_for_zero():
    """min t² with t = x − 1.7e12 is 0, so a point with t = 10 is not optimal, whatever its natural size."""
    program = program_of([[1, -1]], [1.7e12], [0, 0], P=[[2, 0], [0, 0]], equalities=1)
    x = np.array([10, 1.7e12 + 10])
    assert not certify(program, point_of(x, [0]), 1e-8, witness=x, is_absolute=True).is_optimal
    assert certify(program, point_of([0, 1.7e12], [0]), 1e-8).is_optimal


def test_a_huge_point_hides_no_conflict():
    program = program_of([[1, -1], [-1, 1]], [-1, 0], [0, 0])
    assert not certify(program, point_of([1e20, 1e20], [0, 0]), 1e-8).is_optimal


def test_a_huge_matrix_hides_no_negative_eigenvalue():
    """x₀ ≥ 1 and [[x₁ − x₀/100, x₁], [x₁, x₁ − x₀/100]] ⪰ 0 conflict, by less than rounding once x₁ is 1e13."""
    A = [[1, 0], [-0.01, 1], [0, ROOT], [-0.01, 1]]
    program, x = program_of(A, [-1, 0, 0, 0], [0, 0], cones=(FACES["semidefinite"][0],)), np.array([1, 1e13])
    assert not certify(program, point_of(x, [0] * 4, (A @ x)[1:]), 1e-6, witness=x).is_optimal


def test_huge_multipliers_hide_no_cost():
    program = program_of([[1, -1], [1, -1], [1, 0]], [0, 0, 0], [1, 1], equalities=2)
    assert not certify(program, point_of([5, 5], [1e20, -1e20, 0]), 1e-8).is_optimal


def test_a_huge_constant_or_limit_buys_no_slack():
    program = program_of([[1], [-1]], [-1, 1e25], [1], d=1e12)
    assert not certify(program, point_of([1.001], [1, 0]), 1e-8, witness=np.array([1.001])).is_optimal
    assert not certify(program, point_of([0.999], [1, 0]), 1e-8, witness=np.array([0.999])).is_optimal


def test_a_limit_is_noise_only_beside_others():
    A, noise = [[-1, -1, 0], [1, 0, 0], [0, 1, 0], [0, 1, 1]], 0.1 + 0.2 - 0.3
    beside, alone = program_of(A, [-noise, 0, 0, -1], [0] * 3), program_of(A, [-noise, 0, 0, 0], [0] * 3)
    assert units(beside).noise.any() and not units(alone).noise.any()
    assert certify(beside, point_of([0, 0, 1], [0] * 4), 1e-8).is_optimal
    assert not is_conflict(beside, np.array([1.0, 1, 1, 0]))
    assert is_conflict(alone, np.array([1.0, 1, 1, 0]))


def test_a_ray_must_balance_entry_by_entry():
    thin = program_of([[1, -1], [-1, 1 + 2.0**-40]], [-1, 0], [0, 1])
    assert not is_conflict(thin, np.ones(2))
    # x ≥ 20 and eˣ ≤ t: the multiplier on t is tiny, but nothing cancels it.
    distant = program_of([[1, 0], [1, 0], [0, 0], [0, 1]], [-20, 0, 1, 0], [0, 1], cones=(FACES["exponential"][0],))
    assert not is_conflict(distant, np.array([1, -1, 18, np.exp(-19) * 1.001]))


def test_a_descent_must_stay_in_the_cone_and_off_the_curvature():
    ray, A = np.ones(2), [[1, -1], [0, 1]]
    assert is_descent(program_of(A, [0, 0], [-1, 0]), ray, np.array([0.0, 1]))
    assert not is_descent(program_of(A, [0, 0], [-1, 1]), ray, np.array([0.0, 1]))
    assert not is_descent(program_of(A, [0, 0], [-1, 0], P=[[1e-30, 0], [0, 0]]), ray, np.array([0.0, 1]))
    thin = program_of([[1, -1 - 2.0**-40], [0, 1]], [0, 0], [-1, 0])
    assert not is_descent(thin, ray, np.array([0.0, 1]))
    assert not is_descent(thin, ray, np.array([-(2.0**-40), 1]))
