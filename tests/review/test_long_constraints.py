"""Constraints whose multipliers are huge make a gap out of mere rounding."""

import numpy as np
import scipy.sparse as sp

import convexfit as cf


def test_an_answer_with_the_best_objective_is_not_called_beaten():
    n, spec = 5000, cf.l2_regression(constraints=cf.Linear(cf.Difference(4), lower=0))
    A, b = (
        sp.eye_array(n, format="csr"),
        1e3 + np.sin(np.linspace(0, 9, n)) + np.random.default_rng(0).normal(0, 0.01, n),
    )
    assert cf.verify(spec, A, b, cf.solve(spec, A, b).coef).verdict != "suboptimal"
