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

    def _variable(self, key: Any) -> cp.Variable:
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

    def by_variable(self, values: Mapping[Any, Any]) -> dict[cp.Variable, Any]:
        """A key is a variable, its name, or the name of one entry, such as "x[0]"."""
        pairs, left = [], dict(values)
        for variable in self.variables:
            if own := [key for key in left if _is_entry_of(variable, key)]:
                pairs.append((variable, _by_entry(variable, {key: left.pop(key) for key in own})))
        pairs += [(self._variable(key), value) for key, value in left.items()]
        if len(found := dict(pairs)) < len(pairs):
            raise DataError("The answer gives one variable twice, such as by itself and by its name. Give it once.")
        return found

    def flat(self, values: Mapping[cp.Variable, Any]) -> Array:
        """NaN stands for what is left out."""
        z = np.full(self.count, np.nan)
        for variable, given in values.items():
            given = _by_entry(variable, given) if _has_entries_of(variable, given) else given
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
            own = _names_of(variable)
            names += [f"{part} {name}" for part in ("Re", "Im") for name in own] if variable.is_complex() else own
        return tuple(names)


def _names_of(variable: cp.Variable) -> list[str]:
    return [variable.name() + (str(list(index)) if index else "") for index in np.ndindex(variable.shape)]


def _is_entry_of(variable: cp.Variable, key: Any) -> bool:
    return isinstance(key, str) and variable.ndim > 0 and key.strip().startswith(f"{variable.name()}[")


def _has_entries_of(variable: cp.Variable, given: Any) -> bool:
    """Whether it is a dict or a Series whose labels are the entries' names, or their positions."""
    if not hasattr(given, "keys") or getattr(given, "ndim", 1) != 1:
        return False
    labels = list(given.keys())
    return any(_is_entry_of(variable, each) for each in labels) or set(labels) == set(range(variable.size))


def _by_entry(variable: cp.Variable, given: Any) -> Any:
    names = [name.replace(" ", "") for name in _names_of(variable)]
    found = {key.replace(" ", "") if isinstance(key, str) else names[int(key)]: value for key, value in given.items()}
    if len(given) != len(names) or found.keys() != set(names):
        raise DataError(f"The answer must give each of {listing(names)} once; got {listing(map(str, given.keys()))}.")
    return np.reshape([found[name] for name in names], variable.shape)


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
