"""The statistics and plots of a benchmark, on rows that are made up."""

import math
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit import plots
from convexfit.comparison.referee import unjudged
from convexfit.comparison.rows import Outcome, Row

LIMIT = 100.0
PLOTS = plots.performance_profile, plots.time_against_size, plots.accuracy_against_time


def made_up(times, labels="ABC", **changes):
    """`times` has a line for each problem. None is a false claim, made at once."""
    rows = []
    for problem, line in enumerate(times):
        for label, seconds in zip(labels, line, strict=False):
            outcome, gap = (Outcome.SOLVED, 0.0) if seconds else (Outcome.FALSE_OPTIMAL, 0.1)
            row = Row(solver=label, status="optimal", outcome=outcome, gap=gap, solve_seconds=seconds or 1e-4)
            rows.append(replace(row, **{"problem": problem, "rows": 10**problem, "time_limit": LIMIT} | changes))
    return cf.Benchmark(tuple(rows), len(rows), 1e-6, {})


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


@given(st.lists(st.tuples(*[st.none() | st.floats(1e-4, LIMIT)] * 2), min_size=1, max_size=6), st.floats(1e-3, 10))
def test_the_summary_follows_its_definition(times, shift):
    summary = made_up(times).summary(shift)
    for label, own in zip("AB", zip(*times, strict=True), strict=True):
        mean = math.prod((each or LIMIT) + shift for each in own) ** (1 / len(own)) - shift
        assert summary.loc[label, "shifted_geomean"] == pytest.approx(mean)
        assert summary.loc[label, "false_optimal"] == own.count(None) == len(own) - summary.loc[label, "solved"]


def test_without_a_limit_a_failure_counts_as_the_slowest_run():
    report = made_up([[3.0, None]], time_limit=math.inf)
    assert_allclose(report.summary()["shifted_geomean"], [3, 3])
    assert "counts as the slowest run of all" in str(report)
    assert "counts as its time limit" in str(made_up([[3.0, None]]))


def test_a_short_time_is_not_shown_as_zero():
    table = made_up([[2e-5, 1.2345678]]).report()[1]
    assert [line[-1] for line in table.rows] == ["0.02", "1,234.6"]


def test_a_run_that_was_stopped_is_not_said_to_have_had_default_settings():
    stopped = Row(solver="A", status="user_limit", version="1")
    finished = replace(stopped, iterations=5, settings={"eps": 0.1})
    report = cf.Benchmark((stopped, finished, replace(stopped, solver="B")), 3, 1e-6, {})
    assert report.report()[3].rows == [("A", "1", "eps=0.1"), ("B", "1", "not recorded")]


def test_a_late_answer_does_not_count():
    assert unjudged(Row(status="optimal", solve_seconds=2.0, time_limit=1.0)).outcome == "failed"


def test_the_profile_is_dolan_and_mores(ax):
    first, second = made_up([[1, 2], [4, 1], [None, 1], [None, None]]).plot(ax).lines
    assert_allclose(first.get_xydata(), [[1, 0.25], [4, 0.5], [6, 0.5]])
    assert_allclose(second.get_xydata(), [[1, 0.5], [2, 0.75], [6, 0.75]])


def test_time_against_size_joins_only_what_was_solved(ax):
    [line] = plots.time_against_size(made_up([[1], [None], [3]]), ax).lines
    assert_allclose(line.get_xydata(), [[1, 1000], [100, 3000]])


def test_accuracy_against_time_joins_the_accuracies(ax):
    loose, tight = made_up([[1], [4]], accuracy=1e-3, violation=1e-2), made_up([[4], [9]], accuracy=1e-9)
    report = cf.Benchmark(tight.rows + loose.rows, 4, 1e-6, {})
    assert_allclose(plots.accuracy_against_time(report, ax).lines[1].get_xydata(), [[2000, 1e-2], [6000, 1e-16]])
    assert report.summary().index.tolist() == [("A", 1e-9), ("A", 1e-3)]


def test_the_default_settings_are_named_but_not_joined_to_the_accuracies(ax):
    parts = [made_up([[seconds]], accuracy=level) for seconds, level in [(3, None), (1, 1e-3), (9, 1e-9)]]
    report = cf.Benchmark(tuple(part.rows[0] for part in parts), 3, 1e-6, {})
    _, joined, default = plots.accuracy_against_time(report, ax).lines
    assert_allclose(joined.get_xdata(), [1000, 9000])
    assert_allclose(default.get_xdata(), [3000])
    assert {each.get_text() for each in ax.texts} == {"default", "1e-3", "1e-9"}


def test_the_legend_counts_the_runs_that_a_mean_leaves_out(ax):
    report = made_up([[1, 1], [1, 1]])
    crashed = replace(report.rows[-1], status="solver_error", outcome=Outcome.FAILED, gap=np.nan)
    plots.accuracy_against_time(replace(report, rows=(*report.rows[:-1], crashed)), ax)
    assert [each.get_text() for each in ax.get_legend().get_texts()][:2] == ["A", "B (1 not drawn)"]


def test_a_profile_can_be_read_without_colour(ax):
    assert len({line.get_linestyle() for line in made_up([[1, 2, 3]]).plot(ax).lines}) == 3


def test_an_interrupted_report_compares_only_on_finished_problems():
    report = replace(made_up([[1, 1], [1]]), planned=4)
    assert len(report.to_frame()) == 3 and report.summary()["solved"].tolist() == [1, 1]
    assert "Interrupted after 3 of 4" in str(report)


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("times", [[], [[None, None]], [[1, 2]]], ids=["no rows", "none solved", "one problem"])
def test_plots_take_any_report_and_labels_stay_text(plot, times, ax):
    report = made_up(times, labels=["_$\\oops$", "<b>"])
    plot(report, ax).figure.draw_without_rendering()
    shown = [each.get_text() for each in ax.get_legend().get_texts()]
    assert not times or shown[:2] == ["_\\$\\oops\\$", "<b>"]
    assert "<b>" not in report._repr_html_()
    assert len(report.summary()) == len(report.to_frame()) == np.size(times)


def test_a_profile_needs_a_benchmark():
    with pytest.raises(cf.SpecError, match=r"result of cf\.benchmark; got a DataFrame"):
        plots.performance_profile(made_up([[1]]).to_frame())
