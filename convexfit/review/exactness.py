"""`exact`: the optimum of a spec in fractions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ..data.inputs import prepare
from ..display import Grid, plain
from ..errors import SpecError
from ..regression import Regression
from ..spec.model import Spec, checked

MOST_SHOWN_DIGITS = 40  # of a numerator or a denominator; a longer fraction is shown as a decimal
_LATEX = {each: "\\" + each for each in "_&%#{}"} | {"\\": r"\backslash ", "<": r"\lt ", ">": r"\gt "}


@dataclass(frozen=True, eq=False, repr=False)
class Exact:
    """An optimum that is proved in rational arithmetic. Unless it is `unique`, other points have the same objective."""

    spec: Spec
    coef: tuple[Fraction, ...]
    intercept: Fraction
    objective: Fraction
    unique: bool
    names: tuple[str, ...]

    @property
    def named(self) -> dict[str, Fraction]:
        return dict(zip(self.names, self.coef, strict=True))

    def _rows(self) -> list[tuple[str, Fraction]]:
        rows = [*self.named.items(), ("(objective)", self.objective)]
        return [("(intercept)", self.intercept), *rows] if self.spec.intercept else rows

    @property
    def _remark(self) -> str:
        return "The optimum is unique." if self.unique else "This is one of many optima."

    def __repr__(self) -> str:
        rows = [(name, _long(value) or str(value), _decimal(value)) for name, value in self._rows()]
        return "\n\n".join([plain(self.spec), Grid(rows, ("", "exactly", "about")).text(), self._remark])

    def _repr_latex_(self) -> str:
        lines = r" \\[4pt] ".join(f"{_latex_text(name)} &{_latex_value(value)}" for name, value in self._rows())
        return rf"$$\begin{{aligned}} {lines} \end{{aligned}} \qquad \text{{{self._remark}}}$$"


def _long(value: Fraction) -> str:
    """What stands for a fraction that is too long to show."""
    digits = int(math.log10(max(abs(value.numerator), value.denominator))) + 1
    return f"a fraction of {digits:,} digits" if digits > MOST_SHOWN_DIGITS else ""


def _decimal(value: Fraction) -> str:
    return f"{Decimal(value.numerator) / value.denominator:.10g}"


def _latex_value(value: Fraction) -> str:
    if _long(value):
        return rf"\approx \text{{{_decimal(value)} ({_long(value)})}}"
    if value.denominator == 1:
        return f"= {value}"
    return rf"= {'-' * (value < 0)}\dfrac{{{abs(value.numerator)}}}{{{value.denominator}}}"


def _latex_text(text: str) -> str:
    """A user's text, with nothing in it that LaTeX or a notebook would act on."""
    return rf"\text{{{''.join(map(_latex_character, plain(text)))}}}"


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return rf"}}{_LATEX[character]}\text{{"
    return character if character.isalnum() or character in " .,:;=+-*/()[]!'" else "?"


def exact(spec: Spec, A: Any, b: Any, *, weights: Any = None) -> Exact:
    """The optimum in fractions, for a spec that is a linear or a quadratic program.

    A float means its shortest decimal, so 0.1 is 1/10. The data may also hold `Fraction`s. It takes up to 150
    coefficients and 100,000 entries of A.
    """
    from .rational.solving import solved
    from .rational.stating import MOST_ENTRIES, MOST_UNKNOWNS, check_size

    data = prepare(A, b, weights, checked(spec))
    if data.streamed:
        raise SpecError("exact needs its data in memory; got a Dask array or a memory map. Pass numpy.array(A).")
    check_size(data.columns.count + spec.intercept, "coefficients", MOST_UNKNOWNS)
    check_size(math.prod(data.A.shape), "entries in A", MOST_ENTRIES)
    point, objective, is_unique = solved(Regression(spec, data), (A, b, weights))
    intercept = point.pop() if spec.intercept else Fraction(0)
    return Exact(spec, tuple(point), intercept, objective, is_unique, data.columns.names)
