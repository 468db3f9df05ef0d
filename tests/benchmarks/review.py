"""What `verify` costs beside one `solve`: for a right answer, and for a wrong one whose convention it must find."""

from dataclasses import replace
from functools import partial

import convexfit as cf
from tests.samples import noisy

from .harness import timed, workload


@workload
def verify(rng):
    for shape in (60, 5), (100_000, 20), (295, 8141):
        A, b = noisy(*shape, rng)
        for name, spec in {"ridge": cf.ridge(0.5), "lasso": cf.lasso(0.5)}.items():
            right, wrong = (cf.solve(replace(spec, lam=spec.lam * factor), A, b).coef for factor in (1, len(b)))
            solving = timed(partial(cf.solve, spec, A, b))
            accepting, explaining = (timed(partial(cf.verify, spec, A, b, coef)) for coef in (right, wrong))
            rounded = timed(partial(cf.verify, spec, A, b, wrong.round(3), decimals=3))
            print(
                f"{name}, {shape[0]:,} × {shape[1]:,}: solve {solving.seconds * 1e3:.1f} ms, "
                f"verify {accepting.seconds * 1e3:.1f} ms ({accepting.result.verdict}), "
                f"explain {explaining.seconds * 1e3:.0f} ms (matches: {len(explaining.result.matches)}), "
                f"explain rounded {rounded.seconds * 1e3:.0f} ms",
                flush=True,
            )
