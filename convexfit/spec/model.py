"""The spec: a whole model, without data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..display import plain
from ..errors import SpecError
from . import constraints, serial
from .arguments import brief, flag, freeze, number
from .losses import Within
from .term import Sum, Term, penalty, term_or_sum
from .terms import GroupNorm

_LATEX = {
    "‖²": r"\|_2^2", "‖₁": r"\|_1", "‖₂": r"\|_2", "‖∞": r"\|_\infty", "‖": r"\|", "Σ": r"\sum ", "−": "-",
    "≤": r"\le ", "≥": r"\ge ", "δ": r"\delta ", "τ": r"\tau ", "·": r"\cdot ", "_g": "_g", " ": r"\;",
    "{": r"\{", "}": r"\}", "_": r"\_", "$": r"\$", "%": r"\%", "&": r"\&", "#": r"\#", "\\": r"\backslash ",
    "^": r"\hat{}", "~": r"\sim ", "<": r"\lt ", ">": r"\gt ", "₀": "_0",
}  # fmt: skip
_TOKEN = re.compile(
    "|".join([r"_g(?=‖)", *(re.escape(key) for key in _LATEX if key != "_g"), r"(?!Ax\b|Lx\b|Dx\b)[A-Za-z]{2,}"])
)


@dataclass(frozen=True, repr=False)
class Spec:
    """minimise loss(b − Ax − c) + lam · penalty(x), subject to constraints on x.

    `Logistic`, `Hinge` and `Poisson` are functions of the prediction Ax + c and of b. `Within` is a constraint on
    the residuals, and leaves only the penalty to minimise.

    What is written is what is solved: there is no hidden ½, 1/m or scaling. With `intercept`, c is free and never
    penalised. With `standardize`, the penalty sees the coefficients of unit-variance columns; the coefficients that
    you get back, and the constraints, stay in your units.
    """

    loss: Term
    penalty: Term | Sum | None = None
    lam: float = 1.0
    constraints: Any = ()
    intercept: bool = False
    standardize: bool = False

    def __post_init__(self) -> None:
        loss = term_or_sum(self.loss, "The loss")
        if isinstance(loss, Sum | GroupNorm) or loss.scale == 0:
            raise SpecError(f"The loss must be one term of the residuals, with a factor above 0; got {loss!r}.")
        if (loss.on, loss.weights, loss.center, loss.operator) != (None,) * 4:
            raise SpecError(
                f"`center`, `on`, `weights` and `operator` belong to penalties; got the loss {loss!r}. "
                "To weigh rows, call solve(spec, A, b, weights=…)."
            )
        if self.penalty is not None:
            penalty(self.penalty, "The penalty")
        freeze(self, lam=number(self.lam, "lam", 0), constraints=constraints.checked(self.constraints))
        freeze(self, intercept=flag(self.intercept, "intercept"), standardize=flag(self.standardize, "standardize"))

    @property
    def kind(self) -> Hashable:
        """Equal for specs that differ only in λ."""
        parts = self.loss, self.penalty, self.constraints
        try:
            hash(parts)
        except TypeError:  # a user's term may hold an array
            return *map(id, parts), self.intercept, self.standardize
        return parts, self.intercept, self.standardize

    def to_dict(self) -> dict[str, Any]:
        """The spec as plain data, fit for JSON or TOML. A spec that holds a function has no such form."""
        return serial.encode_fields(self, defaults=True)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Spec:
        """The spec that `to_dict` wrote. An unknown key or term is an error."""
        return serial.decode_fields(cls, data)

    def __str__(self) -> str:
        prediction, residual = ("Ax + c", "b − Ax − c") if self.intercept else ("Ax", "b − Ax")
        loss = self.loss.written(prediction if self.loss.is_loss_only else residual)
        summands, limits = ([], [loss]) if isinstance(self.loss, Within) else ([loss], [])
        if self.penalty is not None:
            terms = self.penalty.written()
            grouped = f"({terms})" if isinstance(self.penalty, Sum) or self.penalty.scale != 1 else terms
            penalised = terms if self.lam == 1 else f"{brief(self.lam)} {grouped}"
            summands.append(penalised + ", penalising standardised coefficients" * self.standardize)
        text = "minimise " + (" + ".join(summands) or "0")
        if limits := [*limits, *map(constraints.written, self.constraints)]:
            text += " subject to " + ", ".join(limits)
        return plain(text)

    def __repr__(self) -> str:
        given = [(field.name, getattr(self, field.name), field.default) for field in fields(self)]
        return f"Spec({', '.join(f'{name}={value!r}' for name, value, default in given if value != default)})"

    def _repr_latex_(self) -> str:
        body = _TOKEN.sub(lambda found: _LATEX.get(found[0], rf"\text{{{found[0]}}}"), str(self))
        return rf"$\displaystyle {body}$"


def checked(value: Any) -> Spec:
    """`value`, checked to be a spec."""
    if not isinstance(value, Spec):
        hint = f"Call it: {value.__name__}()." if hasattr(value, "__name__") else "Use one such as cf.ridge(0.1)."
        raise SpecError(f"spec must be a Spec; got {brief(value)}. {hint}")
    return value
