import os
import signal
from unittest.mock import patch

# The tests run in parallel, and their matrices are too small for threads to help.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever of our modules are loaded, so examples would depend on test order.
providers.is_local_module_file = lambda path: False

# A job that a shell starts in the background ignores Ctrl-C, and the tests of interrupts would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="class")  # which for a plain function is that test, and which Hypothesis accepts
def without_small_methods():
    """For tests of the other solvers on small data."""
    with patch("convexfit.solvers.strategies.small_first", lambda problem: ()):
        yield
