"""Every kind of cvxpy atom and constraint is either read rightly or declined."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.affine.affine_atom import AffAtom
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.modeling import atoms
from convexfit.modeling.affine import Reader
from convexfit.modeling.regression.recognising import Recogniser
from convexfit.modeling.trees import nodes, same
from tests.modeling.judge import TIGHT
from tests.samples import noisy

pytestmark = pytest.mark.filterwarnings("ignore")
A, b = noisy(16, 4)
M = np.array([[1.0, 2], [-3, 5]])


def square(x):
    return cp.reshape(x, (2, 2), order="C")


# Functions of a vector with four entries.
LINEAR = {
    "arithmetic": lambda x: -(A @ x) / 3 + cp.multiply(b, x[0]),
    "product on the right": lambda x: square(x).T @ M,
    "products with a matrix": lambda x: A[:3, :2] @ square(x) @ A[:2] + 1,
    "picks": lambda x: cp.hstack([x[[3, 0, 0]], x[::-2]]),
    "stacks": lambda x: cp.concatenate([cp.vstack([x, 2 * x]), cp.broadcast_to(x, (2, 4))], axis=1),
    "sum": lambda x: cp.sum(square(x), axis=0),
    "trace": lambda x: cp.Trace(square(x)),
    "cumsum": lambda x: cp.cumsum(square(x), axis=1),
    "diag": lambda x: cp.diag(cp.diag(x, 1) + 1, 1),
    "upper_tri": lambda x: cp.upper_tri(square(x)),
    "kron": lambda x: cp.kron(M, square(x)) + 2 * cp.kron(square(x), M),
    "convolve": lambda x: cp.convolve([1, -2], x) + cp.conv([3, 1], x),
    "complex parts": lambda x: cp.real(x) + 2 * cp.imag(x) + 4 * cp.conj(x),
    **{each.__name__: lambda x, each=each: each(square(x)) for each in wraps.Wrap.__subclasses__()},
}
CURVED = {
    **{
        name: getattr(cp, name)
        for name in (
            "cumprod", "cummax", "prod", "max", "min", "ptp", "abs", "pos", "neg", "square", "sqrt", "inv_pos", "exp",
            "log", "log1p", "entr", "xexp", "logistic", "log_sum_exp", "huber", "geo_mean", "harmonic_mean", "norm1",
            "norm2", "norm_inf", "sum_squares", "std", "var", "tv", "ceil", "floor", "sign", "length", "one_minus_pos",
        )
    },
    **{
        name: lambda x, name=name: getattr(cp, name)(square(x) + square(x).T)
        for name in ("lambda_max", "lambda_min", "sigma_max", "normNuc", "log_det", "tr_inv", "pf_eigenvalue")
    },
    **{f"power {p}": lambda x, p=p: cp.power(x, p) for p in (0, 1, 1.5, 3, 4, -1)},
    **{f"norm {p}": lambda x, p=p: cp.pnorm(x, p) for p in (0.5, 1.5, 3)},
    "cumprod of squares": lambda x: cp.cumprod(cp.square(x)),
    "cumprod of a matrix": lambda x: cp.cumprod(square(x), axis=1),
    "cumsum of magnitudes": lambda x: cp.cumsum(cp.abs(x)),
    "product": lambda x: cp.multiply(x, x[::-1]),
    "constant with a variable in it": lambda x: cp.multiply(x**0, x),
    "quotient": lambda x: 1 / x,
    "maximum of three": lambda x: cp.maximum(x, -x, 0.1),
    "minimum": lambda x: cp.minimum(x, 0),
    "sum_largest": lambda x: cp.sum_largest(cp.abs(x), 2),
    "dotsort": lambda x: cp.dotsort(x, [1, 2]),
    "kl_div": lambda x: cp.kl_div(x, 1),
    "quad_over_lin": lambda x: cp.quad_over_lin(x[1:], x[0]),
    "squares by row": lambda x: cp.sum_squares(square(x), axis=1),
    "norms by row": lambda x: cp.norm_inf(square(x), axis=1),
    "indefinite form": lambda x: cp.quad_form(x, np.diag([1.0, -1, 1, 1])),
    "matrix_frac": lambda x: cp.matrix_frac(x, np.diag([1.0, 2, 3, 4])),
    "complex modulus": lambda x: cp.abs(x + 1j),
    "indicator": lambda x: cp.transforms.indicator([x >= 0]),
}  # fmt: skip
CONES = {
    "NonNeg": lambda x: cp.NonNeg(x - 0.1),
    "NonPos": lambda x: cp.constraints.NonPos(x + 0.1),
    "Zero": lambda x: cp.Zero(x[0] - 1),
    "SOC": lambda x: cp.SOC(x[0], x[1:]),
    "PSD": lambda x: square(x) >> 0.1 * np.eye(2),
    "ExpCone": lambda x: cp.ExpCone(x[0], x[1], x[2]),
    "PowCone3D": lambda x: cp.PowCone3D(x[0], x[1], x[2] + 1, 0.3),
    "PowConeND": lambda x: cp.PowConeND(x[:3, None], x[3:] + 1, np.array([[0.2], [0.3], [0.5]])),
}
if hasattr(cp.constraints, "RSOC"):  # from cvxpy 1.10 on
    CONES["RSOC"] = lambda x: cp.constraints.RSOC(x[0], x[1], x[2:])


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_atom_is_read_as_cvxpy_evaluates_it(name):
    x = cp.Variable(4, value=[2.0, -3, 5, 7])
    expression = LINEAR[name](x)
    assert_allclose(Reader()(expression).at({x.id: x.value}), np.ravel(expression.value, order="F"))


def test_every_atom_that_counts_as_linear_is_tried():
    tried = {type(node) for node in nodes(write(cp.Variable(4)) for write in LINEAR.values())}
    assert tried >= {kind for kind in atoms.LINEAR_ATOMS if issubclass(kind, cp.Expression)}


@pytest.mark.parametrize("name", CURVED)
@pytest.mark.parametrize("place", ["residual", "penalty", "reward"])
def test_a_recognised_objective_is_the_one_that_was_written(name, place):
    x = cp.Variable(4)
    f, loss = CURVED[name](x), cp.sum_squares(A @ x - b)
    extra = {"residual": cp.sum_squares(f - 2), "penalty": cp.sum(f), "reward": -cp.sum(f)}[place]
    if found := Recogniser(cp.Problem(cp.Minimize(loss + extra)))():
        differences = []
        for point in np.random.default_rng(0).normal(size=(5, 4)):
            x.value = point
            judged = cf.verify(found.spec, found.A, found.b, point, weights=found.weights)
            differences.append((loss + extra).value - judged.objective)
        assert np.ptp(differences) < 1e-9


@pytest.mark.parametrize("name", CURVED)
@pytest.mark.parametrize("relation", ["named", "below", "above", "epigraph"])
def test_a_constraint_that_is_not_convex_is_never_recognised(name, relation):
    x = cp.Variable(4)
    f, loss = CURVED[name](x), cp.sum_squares(A @ x - b)
    t = cp.Variable(f.shape)
    extra, constraint = {
        "named": (cp.sum_squares(t), t == 1 - f),
        "below": (0, cp.sum(f) <= 0.5),
        "above": (0, cp.sum(f) >= 0.5),
        "epigraph": (cp.sum(t), f <= t),
    }[relation]
    problem = cp.Problem(cp.Minimize(loss + extra), [constraint])
    if Recogniser(problem)():
        assert cf.optimize(problem).objective == pytest.approx(problem.solve(**TIGHT), rel=1e-7)


@pytest.mark.parametrize("name", CONES)
def test_each_kind_of_constraint_is_kept(name):
    x = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [CONES[name](x)])
    assert cf.optimize(problem).objective == pytest.approx(problem.solve(**TIGHT), rel=1e-6)


def test_a_running_product_is_not_convex():
    x, e = cp.Variable(3), cp.Variable(3)
    assert cf.optimize([e == [2, 4, 8] - cp.cumprod(x)], cp.norm1(e)).problem == 14
    assert cf.optimize([], cp.sum(cp.cumprod(cp.square(x))) + cp.sum_squares(x - 1)).problem == 14


@pytest.mark.parametrize("parent", [cp.abs, cp.cumsum, cp.norm1, cp.transpose])
def test_a_subclass_of_a_known_atom_is_not_known(parent):
    class Cubed(parent):
        def numeric(self, values):
            return super().numeric(values) ** 3

    x = cp.Variable(4)
    penalty = cp.norm1(Cubed(x)) if issubclass(parent, AffAtom) else cp.sum(Cubed(x))
    assert Recogniser(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + penalty)))() is None


@pytest.mark.parametrize(
    "one, other",
    [
        (lambda X: cp.diag(X, 1), lambda X: cp.diag(X, -1)),
        (lambda X: cp.cumsum(X, 0), lambda X: cp.cumsum(X, 1)),
        (lambda X: cp.sum(X, 0), lambda X: cp.sum(X, 1)),
        (lambda X: cp.vec(X, order="C"), lambda X: cp.vec(X, order="F")),
        (lambda X: cp.huber(X, 1), lambda X: cp.huber(X, 2)),
        (lambda X: cp.pnorm(X, 3), lambda X: cp.pnorm(X, 4)),
        (lambda X: cp.sum_largest(X, 1), lambda X: cp.sum_largest(X, 2)),
        (lambda X: cp.lambda_sum_largest(X, 1), lambda X: cp.lambda_sum_largest(X, 2)),
        (lambda X: cp.geo_mean(X[0], [1, 2]), lambda X: cp.geo_mean(X[0], [2, 1])),
        (lambda X: cp.dist_ratio(X[0], M[0], M[1]), lambda X: cp.dist_ratio(X[0], M[1], M[0])),
        (lambda X: cp.gmatmul(M, X), lambda X: cp.gmatmul(M.T, X)),
    ],
)
def test_factors_that_differ_in_a_setting_are_no_square(one, other):
    X = cp.Variable((2, 2), pos=True)
    assert not same(one(X), other(X))


@pytest.mark.parametrize("constant", [np.nan, np.inf])
def test_a_constant_that_is_not_finite_is_refused(constant):
    with pytest.raises(cf.DataError):
        cf.optimize([], cp.sum_squares(A @ cp.Variable(4) - b) + constant)


def test_a_power_of_zero_is_one_in_every_entry():
    x, unused = cp.Variable(4), cp.Variable()
    objective = cp.sum_squares(A @ x - b) - cp.sum(cp.multiply(x**0, x))
    for extra in (0, unused**0):
        assert cf.optimize([], objective + extra).problem == 0
        assert_allclose(x.value, np.linalg.solve(A.T @ A, A.T @ b + 0.5), atol=1e-6)


def test_a_small_lopsided_form_counts_both_triangles():
    x, W = cp.Variable(2), 1e-12 * np.array([[2.0, 2], [0, 3]])
    assert cf.optimize([cp.sum(x) == 1], x @ W @ x).problem == 0
    assert_allclose(x.value, [2 / 3, 1 / 3], atol=1e-5)


def test_a_class_that_cvxpy_lacks_matches_no_node():
    missing = atoms.named("NoSuchAtom")
    assert not any(isinstance(node, missing) for node in nodes([cp.norm1(A @ cp.Variable(4) - b)]))
    assert atoms.named("NoSuchAtom", "norm1") is cp.norm1
