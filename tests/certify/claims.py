"""Problems and candidates built by hand."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.optimality import certify
from convexfit.convex.cones import Nonnegative
from convexfit.convex.conic_forms import ConicFunction, ConicSet
from convexfit.data.inputs import prepare
from convexfit.problem import Membership, Operator
from convexfit.regression import Regression

EPS = 2.0**-52
# Shares of a threshold, and whether they are within it.
HALF_AND_TWICE = [(0.5, True), (2, False)]
# Powers of 2, so that a change of units is exact.
UNITS = [1.0, 2.0**-100, 2.0**100]


def floats(values):
    return np.array(values, float)


def stated(spec, A, b, weights=None, **changes):
    A = A if hasattr(A, "shape") else floats(A)
    return replace(Regression(spec, prepare(A, floats(b), weights)).centred().statement, **changes)


def claim(point, y, penalties=(), constraints=(), helpers=None, **options):
    """`y` is the loss's dual."""

    def arrays(duals):
        return [floats(each) if isinstance(each, list) else each for each in duals]

    dual = Dual(y if callable(y) else lambda block, residual: floats(y), arrays(penalties), arrays(constraints))
    return Candidate(floats(point), dual, arrays(helpers or [None] * len(constraints)), **options)


def check(problem, *arguments, tol=1e-8, **options):
    return certify(problem, claim(*arguments, **options), tol)


def twice_the_residual(block, residual):
    return 2 * residual


def in_cone(cone, G, h, H=None):
    """The constraint that Gx + h + Hu lies in the cone for some u."""
    G, H = sp.csr_array(floats(G)), None if H is None else sp.csr_array(floats(H))
    return Membership(ConicSet((cone,), H), Operator(np.arange(G.shape[1]), G, floats(h)))


def singles(kind, count):
    return kind(np.ones(count, int))


def one(kind, size):
    return kind(np.array([size]))


def conic_norm1(n, least=0.0, constant=0.0):
    """‖v‖₁ + constant, as the least t with u − v ≥ 0, u + v ≥ 0 and t − Σu − constant ≥ 0."""
    G = np.vstack([-np.eye(n), np.eye(n), np.zeros(n)])
    H = np.column_stack([np.eye(2 * n + 1)[-1], np.vstack([np.eye(n), np.eye(n), -np.ones(n)])])
    epigraph = ConicSet((singles(Nonnegative, 2 * n + 1),), sp.csr_array(H))
    return ConicFunction(sp.csr_array(G), -constant * H[:, 0], epigraph, lambda v: abs(v).sum() + constant, least)


def conic_norm1_dual(slope):
    """The multipliers of `conic_norm1` that give this slope."""
    return -np.concatenate([(1 + floats(slope)) / 2, (1 - floats(slope)) / 2, [1]])
