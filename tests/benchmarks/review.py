"""What `verify`, `grade` and `exact` cost, and how often a simulated class is misjudged."""

from dataclasses import replace
from functools import partial

import cvxpy as cp

import convexfit as cf
from tests.review import classroom
from tests.samples import noisy

from .harness import timed, workload

CLASS = 200
WRONG_SHARE = 0.3


@workload
def verify(rng):
    """Beside one `solve`: a right answer, an inexact one, and a wrong one whose convention must be found."""
    for shape in (60, 5), (100_000, 20), (295, 8141):
        A, b = noisy(*shape, rng)
        for name, spec in {"ridge": cf.ridge(0.5), "lasso": cf.lasso(0.5)}.items():
            right, wrong = (cf.solve(replace(spec, lam=spec.lam * factor), A, b).coef for factor in (1, len(b)))
            inexact = right * (1 + 1e-7 * rng.normal(size=len(right)))
            solving = timed(partial(cf.solve, spec, A, b))
            accepting, doubting, explaining = (
                timed(partial(cf.verify, spec, A, b, coef)) for coef in (right, inexact, wrong)
            )
            rounded = timed(partial(cf.verify, spec, A, b, wrong.round(3), decimals=3))
            print(
                f"{name}, {shape[0]:,} × {shape[1]:,}: solve {solving.seconds * 1e3:.1f} ms, "
                f"verify {accepting.seconds * 1e3:.1f} ms ({accepting.result.verdict}), "
                f"inexact {doubting.seconds * 1e3:.1f} ms ({doubting.result.verdict}), "
                f"explain {explaining.seconds * 1e3:.0f} ms (matches: {len(explaining.result.matches)}), "
                f"explain rounded {rounded.seconds * 1e3:.0f} ms",
                flush=True,
            )


def _class(right, mistakes, rng, decimals):
    """Each student's solver has its own error. Half of the wrong answers are usual mistakes, and half are noise."""
    answers = {}
    for student in range(CLASS):
        z, draw = right, rng.random() / WRONG_SHARE
        if draw < 1:
            z = mistakes[student % len(mistakes)] if draw < 0.5 else right + 0.1 * rng.normal(size=len(right))
        z = z * (1 + 1e-8 * rng.normal(size=len(z)))
        answers[student] = z if decimals is None else z.round(decimals)
    return answers


def _race(name, posed, right, mistakes, rng):
    for decimals in 3, None:
        answers = _class(right, mistakes, rng, decimals)
        at_once = timed(partial(cf.grade, *posed, answers, decimals=decimals))
        each = partial(cf.verify, *posed, decimals=decimals)
        loop = timed(partial(lambda each, answers: [each(z) for z in answers.values()], each, answers))
        assert [(r.verdict, r.hint) for r in loop.result] == [(r.verdict, r.hint) for r in at_once.result.values()]
        print(
            f"{name}, {'unrounded' if decimals is None else 'rounded'}: grade {at_once.seconds * 1e3:.0f} ms, "
            f"a loop {loop.seconds * 1e3:.0f} ms, {loop.seconds / at_once.seconds:.1f}x",
            flush=True,
        )


@workload
def grade(rng):
    """200 answers at once, beside a loop over `verify`."""
    for name, spec, shape in [
        ("ridge", cf.ridge(3), (60, 5)),
        ("ridge", cf.ridge(3), (8000, 100)),
        ("lasso", cf.lasso(10), (200, 20)),
        ("lasso", cf.lasso(30), (100, 2000)),
        ("L1", cf.l1_regression(), (200, 5)),
    ]:
        A, b = noisy(*shape, rng)
        others = [replace(spec, lam=spec.lam * each) for each in (2, 0.5, 7)] if spec.penalty else [cf.l2_regression()]
        right, *mistakes = (cf.solve(each, A, b).coef for each in (spec, *others))
        _race(f"{name}, {shape[0]:,} × {shape[1]:,}", (spec, A, b), right, mistakes, rng)
    for exercise in classroom.general(rng):
        if exercise.name in ("production", "portfolio", "entropy"):
            mistakes = [exercise.solved(**changes)[0] for changes in exercise.mistakes.values()]
            _race(exercise.name, (exercise.model(cp.Variable(exercise.shape)),), exercise.solved()[0], mistakes, rng)


@workload
def exact(rng):
    for shape in (3, 2), (50, 10), (660, 149):
        A, b = noisy(*shape, rng)
        for spec in cf.ridge(0.1), cf.lasso(1), cf.l1_regression(), cf.linf_regression():
            short, long = (timed(partial(cf.exact, spec, *data)) for data in ((A.round(2), b.round(2)), (A, b)))
            print(f"{spec}, {shape}: {short.seconds * 1e3:.1f} ms, and with 17 digits {long.seconds * 1e3:.1f} ms")


@workload
def misjudged(rng):
    for seed in rng.integers(1000, size=4).tolist():
        counts, accepts, rejects = classroom.simulate(seed)
        print(f"{dict(counts)}; falsely accepted: {accepts}; falsely rejected: {rejects}", flush=True)
