"""Choosing λ: paths, cross-validation, and studies that compare specs."""

from .paths import Path, path
from .studies import Study, train_tune_test
from .validation import CrossValidation, cross_validate

__all__ = ["CrossValidation", "Path", "Study", "cross_validate", "path", "train_tune_test"]
