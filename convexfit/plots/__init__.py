"""Plots of results. Each function draws on the Axes it is given, or on a new one, and returns it."""

from .answers import answer_against_optimum
from .coefficients import coefficient_paths, coefficients_by_fit, intervals
from .fitted import residuals
from .solvers import accuracy_against_time, performance_profile, time_against_size
from .tuning import cv_curve, error_against_sparsity, l_curve, residual_against_norm

__all__ = [
    "accuracy_against_time",
    "answer_against_optimum",
    "coefficient_paths",
    "coefficients_by_fit",
    "cv_curve",
    "error_against_sparsity",
    "intervals",
    "l_curve",
    "performance_profile",
    "residual_against_norm",
    "residuals",
    "time_against_size",
]
