"""Whether a 1-D expression was written as a row or as a column. Only an `sdpvar` and its `.T` leave a trace."""

from __future__ import annotations

from .atoms import ENTRYWISE, MulExpression
from .trees import Node
from .variables import Transposed, Vector


def is_written_as_row(node: Node) -> bool:
    """As `x.T` and `-2 * x.T` are."""
    if node.ndim != 1:
        return False
    return isinstance(node, Transposed) or (isinstance(node, ENTRYWISE) and any(map(is_written_as_row, node.args)))


def is_written_as_column(node: Node) -> bool:
    """As `x`, `x - c` and `A @ x` are."""
    if node.ndim != 1:
        return False
    if type(node) is MulExpression:
        return is_written_as_column(node.args[1])
    return isinstance(node, Vector) or (isinstance(node, ENTRYWISE) and any(map(is_written_as_column, node.args)))
