"""The passes over the rows that the search for separation makes.

A row has an *open side* if its loss keeps falling as its prediction moves that way. Other rows are *closed*.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...certify.recession import is_broken, row_moves
from ...data.block import Block
from ...linalg.matrices import Array, dense, gram, gram_with_ones, peak

FAINT = 1e-8  # a slope below this share of the largest may be lost in the others' rounding errors
SPECK = 1e-11  # an entry of a direction below this share of the largest is what rounding left of a 0

Chooser = Callable[[Block], Array]  # marks some of a block's rows


def slope_range(loss: Any, slopes: Any, block: Block) -> Any:
    """Minus a lower bound on the slopes of rows with an open side, and the largest slope or weighted target."""
    sizes = abs(slopes(block))
    least, largest = sizes.min(), max(sizes.max(), peak(block.b if block.w is None else block.w * block.b))
    if least <= FAINT * largest:
        least = sizes[~is_closed(loss, block)].min(initial=np.inf)
    return np.array([-least, largest])


def is_closed(loss: Any, block: Block) -> Array:
    return loss(block.b, block.w).open_side == 0


def is_firm(loss: Any, slopes: Any, faint: float, block: Block) -> Array:
    return is_closed(loss, block) | (abs(slopes(block)) > faint)


def thinned(chooser: Chooser, stride: int, block: Block) -> Array:
    return chooser(block) & (np.arange(len(block.b)) % stride == 0)


def is_tied(loss: Any, guesses: tuple[Array, ...], block: Block) -> Array:
    """The rows that no direction may move, and those that one of the guesses moved the wrong way."""
    known, found = block.memo.get("tied", (None, None))
    if known is not guesses:
        open_side = loss(block.b, block.w).open_side
        found = np.any([open_side == 0, *(is_broken(*row_moves(each, block), open_side) for each in guesses)], axis=0)
        block.memo["tied"] = guesses, found
    return found


def gram_matrix(chooser: Chooser, free: Array, block: Block) -> Array:
    """Of the chosen rows, on the free variables."""
    rows, n = block.take(np.flatnonzero(chooser(block))), block.A.shape[1]
    columns = free[free < n]
    A = rows.A if len(columns) == n else rows.A[:, columns]
    return gram_with_ones(A, rows.weights, intercept=len(columns) < len(free))


def gram_of_moves(chooser: Chooser, directions: Array, block: Block) -> Array:
    return gram(block.predict(directions).T, chooser(block) * block.weights)


def gram_product(chooser: Chooser, direction: Array, block: Block) -> Array:
    return block.rmatvec(chooser(block) * block.weights * block.predict(direction), len(direction) > block.A.shape[1])


def objections(loss: Any, p: int, block: Block) -> tuple[Array, Array]:
    """For each variable, the weight of evidence against its rising alone, and against its falling. 0 for none."""
    side = loss(block.b, block.w).open_side
    barred = np.column_stack([side <= 0, side >= 0]).astype(float)  # from rising, and from falling
    counts = sum(
        dense((piece.A > 0).T @ own + (piece.A < 0).T @ own[:, ::-1])
        for piece in block.pieces()
        for own in [barred[piece.first - block.first :][: len(piece.b)]]
    )
    return tuple(np.vstack([counts, barred.sum(axis=0)])[:p].T)


def open_moves(loss: Any, firm: Chooser, directions: Array, block: Block) -> Array:
    """Each faint row's move to its open side along each direction, with 0 for what is only rounding error."""
    rows = block.take(np.flatnonzero(~firm(block)))
    n, moves = block.A.shape[1], rows.predict(directions).T
    sizes = abs(rows.A) @ abs(directions[:, :n].T) + abs(directions[:, n:]).sum(axis=1)
    return loss(rows.b, rows.w).open_side[:, None] * moves * (abs(moves) > SPECK * sizes)
