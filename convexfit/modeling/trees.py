"""Walk, compare, rebuild and print cvxpy's expression trees."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from ..linalg.matrices import Array, dense
from ..quiet import quietly
from .atoms import AddExpression, Atom, Leaf, NegExpression, Perspective, Promote, transpose

# An expression, a constraint or an objective: anything with `args`.
Node: TypeAlias = Any
_LONGEST_TEXT = 120
# How cvxpy prints some atoms, and how people write them.
_SPELLINGS = {
    r"Pnorm(Approx)?\(": "norm(",
    r"Power(Approx)?\(": "power(",
    r"QuadForm\(": "quad_form(",
    r"quad_over_lin\((.*?), 1\.0, None, False\)": r"sum_squares(\1)",
    r"Sum\((.*?), None, False\)": r"sum(\1)",
    r"Promote\(([^(),]+), \([\d, ]+\)\)": r"\1",
    r" \+ -": " - ",
    r" - 0\.0(?![\de])": "",
}


def nodes(roots: Iterable[Node]) -> Iterator[Node]:
    """Every node once, each before its arguments. A comparison is seen through the difference of its sides."""
    seen, stack = set(), list(roots)[::-1]
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, cp.Problem):  # inside a partial optimisation
                stack += [node.objective, *node.constraints]
            elif type(node) is Perspective:
                stack += [*node.args, node.f]
            else:
                stack += [node.expr] if isinstance(node, Inequality | Equality) else node.args


def all_nodes(problem: cp.Problem) -> list[Node]:
    return list(nodes([problem.objective, *problem.constraints]))


def summands(node: Node, through: tuple[type, ...] = (), sign: int = 1) -> Iterator[tuple[int, Node]]:
    """The terms of a sum, each with its sign. `through` names further atoms to look inside."""
    if type(node) in (AddExpression, NegExpression, *through):
        for arg in node.args:
            yield from summands(arg, through, -sign if isinstance(node, NegExpression) else sign)
    else:
        yield sign, node


def unpromoted(node: Node) -> Node:
    """The scalar that cvxpy has repeated to fill a shape, or else the node itself."""
    return node.args[0] if isinstance(node, Promote) else node


def is_closed(node: Node) -> bool:
    """Whether this holds a model of its own, in which no variable can be replaced."""
    return type(node) in (indicator, PartialProblem, Perspective)


def rebuilt(node: Node, change: Callable[[Node], Node], done: dict[int, Node] | None = None) -> Node:
    """The tree with `change` applied from the leaves up. Untouched branches, and constraints' ids, are kept.

    A closed node counts as a leaf. Trees that share branches can share `done`, which holds the results by `id`.
    """
    done = {} if done is None else done
    if is_closed(node):
        return change(node)
    if not isinstance(node, Atom | Leaf | cp.Constraint | cp.Minimize | cp.Maximize):
        return node  # cvxpy may be unable to copy it
    if id(node) not in done:
        args = [rebuilt(arg, change, done) for arg in node.args]
        touched = any(new is not old for new, old in zip(args, node.args, strict=True))
        done[id(node)] = change(node.copy(args) if touched else node)
    return done[id(node)]


def rebuilt_problem(problem: cp.Problem, change: Callable[[Node], Node]) -> cp.Problem:
    """The problem with `change` applied throughout; the very same problem if that changes nothing."""
    done: dict[int, Node] = {}
    before = [problem.objective, *problem.constraints]
    after = [rebuilt(part, change, done) for part in before]
    is_unchanged = all(new is old for new, old in zip(after, before, strict=True))
    return problem if is_unchanged else cp.Problem(after[0], after[1:])


def rebuilt_inside(node: Node, change: Callable[[Node], Node]) -> Node:
    """A closed node with `change` applied to its model, whose variables must stay."""
    if isinstance(node, indicator):
        return indicator([rebuilt(each, change) for each in node.args], node.err_tol)
    if isinstance(node, PartialProblem):
        return PartialProblem(rebuilt_problem(node.args[0], change), *node.get_data(), **node._solve_kwargs)
    return cp.perspective(rebuilt(node.f, change), node.args[0], node.f_recession)


def opened(node: Node) -> Node:
    """A partial optimisation as its objective plus the indicator of its constraints; any other node as it is.

    In a convex model the outer optimisation then does the inner one's work. cvxpy fails to compile some closed ones.
    """
    if not isinstance(node, PartialProblem):
        return node
    inner = rebuilt_problem(node.args[0], opened)
    return inner.objective.expr + (sense(inner) * indicator(inner.constraints) if inner.constraints else 0)


def value_at(node: Node, values: Mapping[int, Array]) -> Array:
    """An expression's value if its variables have these values, by id. All are flat, column by column."""

    def fixed(leaf: Node) -> Node:
        return cp.Constant(values[leaf.id].reshape(leaf.shape, order="F")) if isinstance(leaf, cp.Variable) else leaf

    return dense(rebuilt(node, fixed).value).ravel(order="F")


def reading(leaves: Iterable[Node]) -> AbstractContextManager[None]:
    """Surround any use of these leaves' values. cvxpy warns of each use if a leaf has `sparsity=`."""
    return quietly(may_print=True) if any(leaf.sparse_idx is not None for leaf in leaves) else nullcontext()


def sense(problem: cp.Problem) -> float:
    """The sign that makes the objective one to minimise."""
    return 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0


def attributes(leaf: Node) -> set[str]:
    """The names of the attributes, such as "nonneg", that a variable or a parameter was made with."""
    return {name for name, given in leaf.attributes.items() if given is not None and given is not False}


def without_zeros(matrix: Any) -> sp.csr_array:
    """A sparse copy that stores just the non-zero entries, or the zero matrix of a shape."""
    matrix = sp.csr_array(matrix, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def equal(one: Any, other: Any) -> bool:
    """Whether two dense or sparse arrays hold the same numbers."""
    if one is other:
        return True
    if one is None or other is None or np.shape(one) != np.shape(other):
        return False
    if sp.issparse(one) and sp.issparse(other):
        return not (one != other).nnz
    return np.array_equal(dense(one), dense(other))


def same(one: Node, other: Node) -> bool:
    """Whether two expressions were written alike, as the two factors of (b − Ax)ᵀ(b − Ax) are."""
    if one is other:
        return True
    if type(one) is not type(other) or one.shape != other.shape or len(one.args) != len(other.args):
        return False
    if not isinstance(one, Atom):
        return isinstance(one, cp.Constant) and equal(one.value, other.value)
    is_same_atom = (_flips(one) and _flips(other)) or _alike(one.get_data(), other.get_data())
    return is_same_atom and all(map(same, one.args, other.args))


def _flips(node: Node) -> bool:
    """Whether this is a matrix's transpose, whose axes cvxpy spells in several ways."""
    return isinstance(node, transpose) and node.ndim == 2 and tuple(node.axes or ()) != (0, 1)


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, cp.Expression):
        return same(one, other)
    return type(one) is type(other) and equal(one, other) and getattr(one, "dtype", 0) == getattr(other, "dtype", 0)


def written(node: Node) -> str:
    """A node on one short line. Arrays stand as their shapes, such as [50×3] or [50 numbers]."""

    def abridged(leaf: Node) -> Node:
        if not isinstance(leaf, cp.Constant) or leaf.size <= 3:
            return leaf
        return cp.Constant(leaf.value, name=f"[{'×'.join(map(str, leaf.shape))}{' numbers' * (leaf.ndim == 1)}]")

    text = " ".join(str(rebuilt(node, abridged)).split())
    for internal, usual in _SPELLINGS.items():
        text = re.sub(internal, usual, text)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
