"""Long vectors: work through them in runs, so that temporaries stay in the processor's cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .matrices import CACHED_ENTRIES, Array, chunks, dot


def is_long(v: Array) -> bool:
    """Never for a batch."""
    return v.ndim == 1 and len(v) > CACHED_ENTRIES


def runs(v: Array) -> Iterator[slice]:
    return chunks(v[:, None], CACHED_ENTRIES // 2)


def repeated(number: float, count: int) -> Array:
    """A read-only vector that stores its one number once, as `np.broadcast_to` gives in five times the time."""
    scalar = np.array(number)
    return np.ndarray(count, scalar.dtype, scalar.tobytes(), strides=(0,))


def once(v: Array) -> Array:
    """Only the first entry, if v is one number repeated without being stored."""
    return v[:1] if v.strides == (0,) else v


def absolute_dot(u: Array, v: Array) -> Any:
    """|u|ᵀv along the last axis."""
    return sum(abs(u[run]) @ v[run] for run in runs(u)) if is_long(u) else dot(abs(u), v)
