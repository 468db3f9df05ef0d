"""What every loss and penalty has in common."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, dataclass_transform

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Conjugate
from ..errors import SpecError, listing
from ..linalg.stencil import Stencil, written_out
from .arguments import Array, brief, flat, freeze, number, values
from .columns import Columns, spread, spread_over
from .operators import Matrix, operator_and_columns, row_values

if TYPE_CHECKING:
    import cvxpy as cp

LARGEST_CENTRE = 1e100  # as for the data, so that squares do not overflow


class View(NamedTuple):
    """The vector that a penalty or constraint looks at: operator @ x[columns]."""

    columns: Array
    linear: sp.csr_array | Stencil | None = None

    @property
    def operator(self) -> sp.csr_array | None:
        return written_out(self.linear)

    @property
    def size(self) -> int:
        return len(self.columns) if self.linear is None else self.linear.shape[0]

    def row(self, i: int) -> tuple[Array, Array]:
        """The columns and the entries of one row of the operator."""
        linear: Any = self.linear
        if isinstance(linear, Stencil):
            return self.columns[i : i + len(linear.entries)], linear.entries
        own = slice(*linear.indptr[i : i + 2])
        return self.columns[linear.indices[own]], linear.data[own]

    def of(self, x: Any) -> Any:
        """That vector, for coefficients that are an array or a cvxpy expression."""
        picked = x if np.array_equal(self.columns, np.arange(x.shape[0])) else x[self.columns]
        return picked if self.operator is None else self.operator @ picked

    def reach(self, step: Array) -> Array:
        """How far each of its entries can move when each coefficient moves by its step."""
        return step[self.columns] if self.operator is None else abs(self.operator) @ step[self.columns]


def view(part: Any, columns: Columns) -> View:
    """The view of a term or constraint that has `on` and `operator`."""
    among = columns.find(part.on, type(part).__name__)
    operator = part.operator
    if part.on and isinstance(operator, Matrix) and operator.entries.shape[1] == len(part.on) != len(among):
        operator = Matrix(operator.entries[:, columns.owners(part.on)])  # a categorical column's, for each indicator
    return View(among, None if operator is None else operator.place(columns, among))


def subject(part: Any) -> str:
    """How a formula writes the view of a term or constraint."""
    x = f"x[{listing(part.on, 6)}]" if part.on else "x"
    if getattr(part, "center", None) is not None:
        x = f"({x} − x₀)" if part.operator else f"{x} − x₀"
    return part.operator.symbol() + x if part.operator else x


def call(part: Any) -> str:
    """A term or constraint as the call that makes it, without its defaults."""
    given = [(field, getattr(part, field.name)) for field in dataclasses.fields(part) if field.name != "scale"]
    words = [f"{field.name}={brief(value)}" for field, value in given if value != field.default]
    return f"{type(part).__name__}({', '.join(words)})"


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True, repr=False)
class Term:
    """A convex function of a vector: of the residuals as a loss, of the coefficients as a penalty.

    A subclass is a frozen dataclass whose annotated attributes are its parameters. It needs only `expression`.
    With `value` and `conjugate` too, it gets the direct solvers and the reductions. In all three, `v` is the vector
    and `w` holds a weight for each entry.

    As a penalty it looks at `operator @ (x[on] − center)`, and `weights` multiplies each entry's term.
    """

    _: KW_ONLY
    on: Any = None
    weights: Any = None
    center: Any = None
    operator: Any = None
    scale: float = 1.0

    is_loss_only = False  # true for a function of the prediction and the target
    may_be_penalty = True
    takes_labels = False

    # Lets `np.float64(2) * term` reach __rmul__.
    __array_ufunc__ = None

    def __init_subclass__(cls) -> None:
        if "center" in inspect.get_annotations(cls):
            raise SpecError(f"{cls.__name__} declares `center`, which every term already takes off x. Rename it.")
        dataclass(frozen=True, repr=False)(cls)

    def __post_init__(self) -> None:
        name = type(self).__name__
        operator, on = operator_and_columns(self.operator, self.on, name)
        freeze(self, on=on, operator=operator, scale=number(self.scale, f"The factor on {name}", 0))
        if self.center is not None:
            center = values(self.center, f"{name}'s center")
            if not (abs(flat(center)) < LARGEST_CENTRE).all():
                raise SpecError(f"{name}'s center must be under {LARGEST_CENTRE:g} in size; got {brief(center)}.")
            freeze(self, center=None if center == 0 else center)
        if self.weights is not None:
            weighed = None if hasattr(self, "groups") else operator  # the weights of groups are not those of rows
            freeze(self, weights=row_values(self.weights, weighed, 1.0, f"{name}'s weights"))
            if not ((flat(self.weights) >= 0) & (flat(self.weights) < np.inf)).all():
                raise SpecError(f"{name}'s weights must be finite and at least 0; got {brief(self.weights)}.")

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        """The term as a scalar cvxpy expression."""
        raise SpecError(f"{type(self).__name__} must define expression(self, v, w), which gives its cvxpy form.")

    def value(self, v: Array, w: Array) -> float:
        """The term at a numeric vector."""
        import cvxpy as cp

        return float(self.expression(cp.Constant(v), w).value)

    def conjugate(self, w: Array) -> Conjugate | None:
        """The convex conjugate, or None to have it derived from the cvxpy form."""
        return None

    def formula(self, v: str) -> str:
        """The term in mathematical writing, with `v` as its argument."""
        own = dataclasses.fields(self)[len(dataclasses.fields(Term)) :]
        return (
            f"{type(self).__name__}({v}{''.join(f', {each.name}={brief(getattr(self, each.name))}' for each in own)})"
        )

    def resolved(self, columns: Columns) -> Self:
        """The same term, with any parameter that depends on the columns filled in."""
        return self

    def place(self, columns: Columns) -> tuple[View, Array]:
        """As a penalty on these columns: the vector that it looks at, and each entry's weight."""
        seen, what = view(self, columns), f"{type(self).__name__}'s weights"
        if seen.linear is None:
            return seen, spread(self.weights, 1.0, columns, seen.columns, what, self.on)
        return seen, spread_over(seen.size, self.weights, 1.0, what)

    def centre(self, columns: Columns) -> Array | None:
        """`center` as a number for every column, which is 0 for those that it leaves out."""
        if self.center is None:
            return None
        whole, among = np.zeros(columns.count), columns.find(self.on, type(self).__name__)
        whole[among] = spread(self.center, 0.0, columns, among, f"{type(self).__name__}'s center", self.on) + 0.0
        return whole

    def written(self, v: str | None = None) -> str:
        """The formula with its factor and weights: of `v` as a loss, else as a penalty."""
        given = {"weights": self.weights, "x₀ =": self.center}
        notes = "".join(f" ({name} {brief(value)})" for name, value in given.items() if value is not None)
        return f"{brief(self.scale)} " * (self.scale != 1) + self.formula(v or subject(self)) + notes

    def __iter__(self) -> Iterator[Term]:
        """A penalty is a sum of terms; a lone term is a sum of one."""
        yield self

    def __add__(self, other: Any) -> Term | Sum:
        return Sum((self,)) + other

    __radd__ = __add__

    def __mul__(self, factor: float) -> Self:
        return dataclasses.replace(self, scale=self.scale * number(factor, f"The factor on {type(self).__name__}", 0))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / number(divisor, "A term's divisor", 0, strict=True))

    def __repr__(self) -> str:
        return f"{brief(self.scale)} * " * (self.scale != 1) + call(self)


@dataclass(frozen=True, repr=False)
class Sum:
    """Several terms added up. Made by `+`."""

    terms: tuple[Term, ...]

    __array_ufunc__ = None

    def written(self) -> str:
        return " + ".join(term.written() for term in self)

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __add__(self, other: Any) -> Term | Sum:
        if isinstance(other, int) and other == 0:  # where the built-in sum starts
            return self if len(self.terms) > 1 else self.terms[0]
        return Sum((*self, *penalty(other, "What is added to a term")))

    __radd__ = __add__

    def __mul__(self, factor: float) -> Sum:
        return Sum(tuple(term * factor for term in self))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Sum:
        return Sum(tuple(term / divisor for term in self))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self))


def term_or_sum(value: Any, what: str) -> Term | Sum:
    """`value`, checked to be a term or a sum of terms."""
    if not isinstance(value, Term | Sum):
        hint = f"Call it: {value.__name__}()." if isinstance(value, type) else "Use one such as cf.Norm1()."
        raise SpecError(f"{what} must be a term; got {brief(value)}. {hint}")
    return value


def penalty(value: Any, what: str) -> Term | Sum:
    """The same, and checked to be a function of the coefficients."""
    for term in term_or_sum(value, what):
        if not term.may_be_penalty:
            raise SpecError(
                f"{what} must be a function of the coefficients; got {term!r}, which is a loss only. "
                f"Make it the spec's first argument, as in cf.Spec(cf.{term!r}, cf.Norm1())."
            )
    return value
