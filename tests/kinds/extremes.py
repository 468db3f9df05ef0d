"""Data with one extreme feature, and answers on either side of the tolerance."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from tests import catalogue, exact
from tests.catalogue import pick
from tests.exact import rational

from .planted import BUILT_IN, ROBUST, planted
from .trial import Trial, against_optimum, expecting, false_bound, from_case

LARGEST_OWN_OUTLIER = 1e10


def _with_outliers(rng):
    """A robust fit, the same with up to three b moved far out, which leaves the optimum in place, and a name."""
    clean, size = planted(rng, pick(rng, ROBUST), bool(rng.integers(2))), 10.0 ** rng.integers(3, 19)
    if clean.loss == "dead zone":  # past this documented limit such a term is refused, which has a test of its own
        size = min(size, LARGEST_OWN_OUTLIER)
    rows, b = rng.choice(np.flatnonzero(clean.outward), rng.integers(1, 4), replace=False), clean.b.copy()
    b[rows] += size * clean.outward[rows]
    return clean, replace(clean, b=b), f"{clean}, {len(rows)} outliers of {size:.0e}"


def outlier(rng):
    clean, spoilt, name = _with_outliers(rng)

    def fault(fit):
        # However large the outliers are, they may loosen the fit to the other rows only to a thousand times tol.
        best = spoilt.optimum()
        return against_optimum(fit, spoilt.objective(fit.coef, fit.intercept), best, 1e-5 * clean.optimum(), best)

    return Trial(name, spoilt.spec(), spoilt.A, spoilt.b, fault, clean.loss == "dead zone")


def outlier_review(rng):
    clean, spoilt, name = _with_outliers(rng)
    zeros, decimals = np.zeros_like(clean.coef), pick(rng, [None, 2])
    if rng.integers(2):
        label, verdict, coef, intercept = "the optimum", "optimal", clean.coef, clean.intercept
    else:
        label, verdict, coef, intercept = "all zeros", "suboptimal", zeros, 0.0
    answer = {"coef": coef, "intercept": intercept, "decimals": decimals}
    name, is_own = f"{name}, {label}, decimals {decimals}", clean.loss == "dead zone"
    return Trial(name, spoilt.spec(), spoilt.A, spoilt.b, expecting(verdict), is_own, answer=answer)


def _offsets(rng, count, largest):
    """Signed powers of ten, of which the first or the last is `largest`, and about half of the others are 0."""
    offsets = 10.0 ** rng.integers(0, largest + 1, count) * rng.integers(2, size=count)
    offsets[pick(rng, [0, -1])] = 10.0**largest
    return offsets * rng.choice([-1, 1], count)


def offset(rng):
    plain = planted(rng, pick(rng, BUILT_IN), has_intercept=True)
    offsets = _offsets(rng, len(plain.coef) + 1, rng.integers(3, 15))
    moved = plain.shifted(offsets[:-1], offsets[-1])

    def fault(fit):
        if not (distance := abs(fit.coef - plain.coef).max()) <= 1e-6:
            return f"the offsets move a slope by {distance:.1e}"
        level = Fraction(fit.intercept) + rational(offsets[:-1]) @ rational(fit.coef) - Fraction(offsets[-1])
        if not abs(level - plain.intercept) <= 1e-6 + 4 * np.spacing(abs(offsets) @ abs(np.append(fit.coef, 1))):
            return f"the offsets move the predictions by {float(level - plain.intercept):.1e}"
        return false_bound(fit, plain.optimum(), plain.optimum())

    return Trial(f"{plain}, offsets {offsets.tolist()}", moved.spec(), moved.A, moved.b, fault)


def one_hot(rng):
    """Indicators of every category, several of which occur once, beside a few measured columns."""
    common, rare, measured = rng.integers(1, 4), rng.integers(1, 9), rng.integers(3)
    categories = rng.permutation(np.append(np.arange(common + rare), rng.integers(common, size=rng.integers(5, 40))))
    A = np.column_stack([np.eye(common + rare)[categories], rng.normal(size=(len(categories), measured))])
    m, n = A.shape
    b = A @ rng.normal(size=n) + rng.standard_t(3, size=m)
    kinds = pick(rng, catalogue.LOSSES), pick(rng, ["none", "none", "l1", "ridge"]), pick(rng, ["none", "positive"])
    lam, intercept, is_sparse = 10 ** rng.uniform(-4, 1), bool(rng.integers(2)), bool(rng.integers(2))
    name = f"{m}x{n} {', '.join(kinds)}, lam {lam:.1g}" + ", intercept" * intercept + ", sparse" * is_sparse
    return from_case(catalogue.Case(name, *kinds, lam, intercept, is_sparse, A, b, None, *catalogue.neutral(n)))


def huge_cell(rng):
    n, size = rng.integers(1, 4), 10.0 ** rng.integers(4, 19)
    m, model, lam = n + rng.integers(1, 4), pick(rng, exact.MODELS), 10 ** rng.uniform(-2, 1)
    A, b = rng.normal(size=(m, n)), rng.normal(size=m)
    A[rng.integers(m), rng.integers(n)] *= size
    name = f"{m}x{n} {model}, a cell of {size:.0e}"
    return Trial(name, exact.spec_of(model, lam), A, b, lambda fit: exact.fault_of(fit, model, lam, A, b))


def _point_at(rng, problem, gap):
    """Coefficients and an intercept whose objective is above the optimum by this share of it, to within 2%."""
    best, direction = problem.optimum(), rng.normal(size=len(problem.coef) + 1)
    direction[-1] *= problem.has_intercept
    step, low, high = gap, 0.0, np.inf
    for _ in range(300):
        point = np.append(problem.coef, problem.intercept) + step * direction
        ratio = float(problem.objective(point[:-1], point[-1]) / best - 1) / gap
        if abs(ratio - 1) < 0.02:
            return point[:-1], point[-1]
        low, high = (step, high) if ratio < 1 else (low, step)
        # The excess grows like a power of the step between 1 and 2.
        guess = step / max(ratio, 1e-6) ** (2 / 3)
        is_wild = not low < guess < high or ratio < 1e-6 < low / high  # as in a dead zone, where the excess is 0
        step = (low + high) / 2 if is_wild else guess
    raise AssertionError("no point has the gap asked for")


def _near_threshold(rng, factor, verdict):
    plain, digits = (
        planted(rng, pick(rng, [*BUILT_IN, "dead zone"]), bool(rng.integers(2))),
        pick(rng, [4, 6, 8, 8, 10]),
    )
    n, tol = len(plain.coef), 10.0**-digits
    coef, intercept = _point_at(rng, plain, factor * tol)
    # Offsets stay small enough that rounding the intercept costs under a hundredth of tol.
    offsets = _offsets(rng, n + 1, 12 - digits) * (plain.has_intercept and rng.integers(2))
    moved = plain.shifted(offsets[:-1], offsets[-1])
    intercept = float(Fraction(intercept) + Fraction(offsets[-1]) - rational(offsets[:-1]) @ rational(coef))
    assert abs((moved.objective(coef, intercept) / plain.optimum() - 1) / (factor * tol) - 1) < 0.1

    units = 2.0 ** (rng.integers(-60, 61, n + 1) * rng.integers(2))
    columns, unit = units[:-1], units[-1]
    answer = {"coef": coef * unit / columns, "intercept": intercept * unit, "tol": tol}
    name = f"{plain}, tol {tol:.0e}" + ", units" * bool((units != 1).any()) + ", offsets" * bool(offsets.any())
    spec, is_own = plain.spec(columns, unit), plain.loss == "dead zone"
    return Trial(name, spec, moved.A * columns, moved.b * unit, expecting(verdict), is_own, answer=answer)


def half_tol(rng):
    return _near_threshold(rng, 0.5, "optimal")


def twice_tol(rng):
    return _near_threshold(rng, 2, "suboptimal")
