"""The entries of some cvxpy variables as one real vector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...data.arrays import floats
from ...errors import DataError, listing, suggestion
from ...linalg.matrices import Array, dense, peak
from ...modeling.trees import written
from ...spec.arguments import brief

# An interior-point method leaves errors of up to this size where the optimum is 0.
NEGLIGIBLE = 1e-7


class Entries:
    """Each variable row by row. A complex one has its real parts first, and then its imaginary parts."""

    def __init__(self, variables: Sequence[cp.Variable]) -> None:
        self.variables = list(variables)
        ends = np.cumsum([each.size * (1 + each.is_complex()) for each in variables], dtype=int).tolist()
        self.places = {each.id: slice(*span) for each, *span in zip(variables, [0, *ends], ends, strict=False)}
        self.count = ends[-1] if ends else 0

    def variable(self, key: Any) -> cp.Variable:
        """The one that an answer's key is, or names."""
        found = [each for each in self.variables if each is key or (isinstance(key, str) and each.name() == key)]
        if len(found) == 1:
            return found[0]
        names = [each.name() for each in self.variables]
        if isinstance(key, str) and not found:
            raise DataError(f"The problem has no variable {key!r}. {suggestion(key, names)}")
        raise DataError(
            f"An answer's keys must each be one whole variable of the problem ({listing(names)}); "
            f"got {written(key) if isinstance(key, cp.Expression | cp.Constraint) else brief(key)}. "
            "Use the very objects that the problem was built from. `verify` takes duals as duals=."
        )

    def flat(self, values: Mapping[cp.Variable, Any]) -> Array:
        """NaN stands for what is left out."""
        z = np.full(self.count, np.nan)
        for variable, given in values.items():
            value = shaped(given, variable.shape, f"The value of {variable.name()}", variable.is_complex()).ravel()
            z[self.places[variable.id]] = np.append(value.real, value.imag) if variable.is_complex() else value
        return z

    def values(self, z: Array) -> dict[cp.Variable, Array]:
        found = {}
        for variable in self.variables:
            own = z[self.places[variable.id]]
            own = own[: variable.size] + 1j * own[variable.size :] if variable.is_complex() else own
            found[variable] = own.reshape(variable.shape)
        return found

    def assign(self, z: Array) -> None:
        for variable, value in self.values(z).items():
            variable.save_value(value)

    def current(self) -> Array:
        return self.flat({each: each.value for each in self.variables})

    def symmetrised(self, z: Array) -> Array:
        values = self.values(z).items()
        return self.flat({each: (v + v.T.conj()) / 2 if v.shape == v.shape[:1] * 2 else v for each, v in values})

    def largest(self, z: Array) -> Array:
        """For each entry, the largest of its variable. A variable that is all but 0 takes that of the others, or 1."""
        found, overall = np.zeros(self.count), peak(z)
        overall = overall if overall > NEGLIGIBLE else 1.0
        for place in self.places.values():
            found[place] = own if (own := peak(z[place])) > NEGLIGIBLE * overall else overall
        return found

    @cached_property
    def expression(self) -> cp.Expression:
        parts = [part for v in self.variables for part in ((cp.real(v), cp.imag(v)) if v.is_complex() else (v,))]
        return cp.hstack([cp.vec(part, order="C") for part in parts])

    @cached_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for variable in self.variables:
            own = [variable.name() + (str(list(index)) if index else "") for index in np.ndindex(variable.shape)]
            names += [f"{part} {name}" for part in ("Re", "Im") for name in own] if variable.is_complex() else own
        return tuple(names)


def shaped(given: Any, shape: tuple[int, ...], what: str, may_be_complex: bool = False) -> Array:
    """Finite numbers in this shape. Axes of length 1 may be added or left out, but nothing is broadcast."""
    given = given.toarray() if sp.issparse(given) else given
    is_complex = may_be_complex and isinstance(given, np.ndarray | list | tuple | complex) and _holds_complex(given)
    if given is None:
        raise DataError(f"{what} is None. Give numbers of shape {shape}, or leave it out.")
    value = np.asarray(given, complex) if is_complex else dense(floats(given, what))
    if [n for n in value.shape if n != 1] != [n for n in shape if n != 1]:
        raise DataError(f"{what} must have shape {shape}; got shape {np.shape(given)}. Give one number for each entry.")
    if not np.isfinite(value).all():
        raise DataError(f"{what} must be finite; got {brief(given)}. Give a number for each entry.")
    return value.reshape(shape)


def _holds_complex(given: Any) -> bool:
    return any(map(_holds_complex, given)) if isinstance(given, list | tuple) else np.iscomplexobj(given)
