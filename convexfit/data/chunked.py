"""Dask arrays: a fold is one task for each chunk of rows and a tree of merges, on the user's own scheduler."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..errors import DataError
from ..linalg.matrices import Array
from ..spec.columns import Columns
from .block import Block
from .design import NO_ROWS, Data, T
from .streamed import Streamed, first_rows, load

IDS_PER_CHUNK = 1 << 40
FAN_IN = 8
MOST_COLUMNS = 10_000


def chunked(A: Any, b: Any, w: Any, columns: Columns) -> tuple[Chunked, Any]:
    """The design and the target. Chunks may be uneven, empty or of unknown length; b and w are cut to match A's."""
    if not A.shape[1] <= MOST_COLUMNS:
        raise DataError(
            f"A Dask array needs a known number of columns, at most {MOST_COLUMNS:,}; got shape {A.shape}. "
            "Call A.compute_chunk_sizes(), or pass A.compute() if it fits in memory."
        )
    vectors = [None if each is None else da.asanyarray(each) for each in (b, w)]
    given = [each for each in vectors if each is not None]
    unknown = [np.isnan(each.shape[0]) for each in (A, *given)]
    if any(unknown) and not (all(unknown) and all(each.numblocks[0] == A.numblocks[0] for each in given)):
        # Chunks cannot be paired one to one, so measure them. Copying leaves the caller's arrays as they are.
        A, *vectors = (None if each is None else each.copy().compute_chunk_sizes() for each in (A, *vectors))
    if not np.isnan(A.shape[0]):
        for what, each in zip(("b", "weights"), vectors, strict=True):
            _check_rows(what, each, A)
        vectors = [None if each is None else each.rechunk((A.chunks[0],)) for each in vectors]
    return Chunked(A if A.numblocks[1] == 1 else A.rechunk({1: -1}), vectors[1], columns), vectors[0]


class Chunked(Streamed):
    def _map(self, b: Any, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """One result for each chunk. As a blockwise step, Dask fuses it with whatever makes the chunk."""
        numbers = da.arange(self.A.numblocks[0], chunks=1)
        pairs = [self.A, "ij", b, "i", self.w, None if self.w is None else "i", numbers, "i"]
        task = _Task(function, self.columns.given, arguments)
        return da.blockwise(task, "i", *pairs, concatenate=True, align_arrays=False, **options)

    def _results(self, b: Any, function: Callable[[Block], Any]) -> Any:
        return self._map(b, _apply, function, meta=np.empty(0, object), adjust_chunks={"i": 1})

    def fold(self, data: Data, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        parts = self._results(data.b, function).to_delayed().tolist()
        while len(parts) > 1:
            parts = [dask.delayed(_merge)(_Held(merge), *parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
        return next(_in_turn(parts))

    def sample(self, data: Data) -> Block:
        samples = self._results(data.b, Block.sample)
        return first_rows(_in_turn(samples.blocks[number] for number in range(samples.numblocks[0])))

    def by_row(self, data: Data, function: Callable[[Block], Array]) -> Any:
        return self._map(data.b, _by_row, function, meta=np.empty(0), adjust_chunks={"i": self.A.chunks[0]})


def _in_turn(boxes: Iterable[Any]) -> Iterator[Any]:
    """Compute the boxes one at a time, and give what is in those that are not empty."""
    is_empty = True
    for box in boxes:
        (result,) = box.compute()
        if isinstance(result, DataError):
            raise result
        if result is not None:
            is_empty = False
            yield result
    if is_empty:
        raise DataError(NO_ROWS)


def _check_rows(what: str, vector: Any, A: Any, part: str = "") -> None:
    if vector is not None and vector.shape[0] != A.shape[0]:
        raise DataError(
            f"{what} has {vector.shape[0]} rows{part}, but A has {A.shape[0]}. Cut both into the same rows."
        )


class _Held:
    """Keeps Dask from looking inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task:
    def __init__(self, function: Callable[..., Any], names: Sequence[str] | None, arguments: tuple[Any, ...]) -> None:
        self.function, self.names, self.arguments = function, names, arguments

    def __call__(self, A: Any, b: Any, w: Any, number: Array) -> Any:
        with np.errstate(all="ignore"):
            return self.function(A, b, w, self.names, int(number[0]), *self.arguments)


def _boxed(value: Any) -> Array:
    box = np.empty(1, object)
    box[0] = value
    return box


def _apply(A: Any, b: Any, w: Any, names: Sequence[str] | None, number: int, function: Callable[[Block], Any]) -> Array:
    # Bad data travels as a value: raised on a worker, it would also fill the user's log with a traceback.
    try:
        for what, each in (("b", b), ("weights", w)):
            _check_rows(what, each, A, f" in chunk {number}")
        block = load(A, b, w, names, part=f" of chunk {number}")
    except DataError as error:
        return _boxed(error)
    return _boxed(function(Block(block.A, block.b, block.w, number * IDS_PER_CHUNK)) if len(block.b) else None)


def _merge(merge: _Held, *boxes: Array) -> Array:
    results = [box[0] for box in boxes if box[0] is not None]
    errors = [each for each in results if isinstance(each, DataError)]
    return _boxed(errors[0] if errors else reduce(merge.value, results) if results else None)


def _by_row(A: Any, b: Any, w: Any, names: Sequence[str] | None, number: int, function: Callable[[Block], Any]) -> Any:
    return function(load(A, b, None, names)) if len(b) else np.empty(0)
