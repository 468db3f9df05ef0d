"""The bar appears for slow work in a terminal or a notebook, and nowhere else."""

import io
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import convexfit as cf
from convexfit.related import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def work():
    cf.cross_validate(cf.lasso(), np.eye(4), np.arange(4), lams=[1], folds=4)


@pytest.mark.parametrize(
    ("stream", "delay", "shown"), [(Terminal, 0, True), (Terminal, 99, False), (io.StringIO, 0, False)]
)
def test_only_slow_work_in_a_terminal(monkeypatch, capsys, stream, delay, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys, "stderr", stream())
    work()
    assert "Cross-validation" in sys.stderr.getvalue() if shown else not sys.stderr.getvalue()
    assert not capsys.readouterr().out


def test_a_notebook_gets_a_bar_that_is_cleared(monkeypatch):
    display = Mock()
    monkeypatch.setattr("IPython.get_ipython", Mock())
    monkeypatch.setattr("IPython.display.display", display)
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "PERIOD", 0)
    work()
    *bars, last = (call.args[0] for call in display.return_value.update.call_args_list)
    assert any('<progress value="1" max="4">' in bar["text/html"] for bar in bars) and last == {"text/plain": ""}
