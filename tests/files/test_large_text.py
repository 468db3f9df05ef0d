"""Files past the size at which pandas splits the parsing between threads."""

import numpy as np
import pytest

import convexfit as cf

ROWS = 400_000


def saved(folder, ending, long_row=None):
    rows = [f"{3 * i + 0.5},{i},{i % 7}" for i in range(ROWS)]
    if long_row:
        rows[long_row] += ",1"
    path = folder / "large.csv"
    path.write_bytes(ending.join(["\ufeffy,a,b", *rows]).encode())
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_row_arrives_in_order(tmp_path, ending):
    table = cf.read_table(saved(tmp_path, ending), "y")
    fit = cf.solve(cf.l2_regression(intercept=True), table.A, table.b)
    np.testing.assert_allclose(fit.predict(table.A), 3 * np.arange(ROWS) + 0.5, atol=1e-6)


def test_a_long_row_far_down_is_named(tmp_path):
    with pytest.raises(cf.DataError, match="Row 300002 has more than the 3 cells"):
        cf.read_table(saved(tmp_path, "\n", long_row=300_000), "y")
