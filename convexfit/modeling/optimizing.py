"""`optimize` and `optimizer`."""

from __future__ import annotations

import time
from collections.abc import Mapping
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..data.alignment import check_order
from ..errors import DataError, SpecError
from ..quiet import quietly
from ..spec.arguments import brief, numbers
from .diagnostics import Diagnostics
from .model import Model, clear
from .request import Request, checked_request
from .screening import refuse_broadcasts
from .trees import nodes, written
from .verbs import flattened, value


def optimize(
    constraints: Any = None,
    objective: Any = None,
    *,
    solver: str | None = "auto",
    tol: float | None = None,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Diagnostics:
    """Minimise `objective` under `constraints`, or solve a ready `cvxpy.Problem`, and check the answer.

    On code 0 the variables, duals and the problem's status are set as cvxpy would set them. On any other code no
    value remains. `tol` is relative: by default 1e-8 for a regression and 1e-6 for any other model. `options` go to
    the named solver, and `verbose` shows the solver's log.
    """
    start, problem = time.perf_counter(), _problem(constraints, objective)
    clear(problem)
    request = checked_request(solver, tol, time_limit, options, verbose)
    return Model(problem).solve(request, start)


def optimizer(
    constraints: Any,
    objective: Any = None,
    parameters: Any = None,
    outputs: Any = None,
    *,
    solver: str | None = "auto",
    tol: float | None = None,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Optimizer:
    """Prepare a model once, as a function from the values of `parameters` to those of `outputs`.

    Each is one item or a list. A parameter is a `cvxpy.Parameter` or, as in YALMIP, a variable. For a ready problem,
    call `optimizer(problem, parameters, outputs)`.
    """
    if isinstance(constraints, cp.Problem) and objective is not None and (parameters is None or outputs is None):
        objective, parameters, outputs = None, objective, outputs if parameters is None else parameters
    request = checked_request(solver, tol, time_limit, options, verbose)
    return Optimizer(_problem(constraints, objective), parameters, outputs, request)


class Optimizer:
    """Call it with a value for each parameter. It gives the outputs' values, which are NaN after a failure.

    `diagnostics` is the outcome of the last call.
    """

    def __init__(self, problem: cp.Problem, parameters: Any, outputs: Any, request: Request) -> None:
        self._inputs = _listed(
            parameters, cp.Parameter | cp.Variable, "parameters must be cvxpy parameters or variables"
        )
        if len({each.id for each in self._inputs}) < len(self._inputs):
            raise SpecError(f"optimizer's parameters must differ; got {', '.join(map(written, self._inputs))}.")
        refuse_broadcasts(list(nodes(_listed(outputs, cp.Expression, "outputs must be cvxpy expressions"))))
        self._outputs, self._request = outputs, request
        self._stand_ins = {
            each.id: cp.Parameter(each.shape, name=each.name(), **each.attributes)
            for each in self._inputs
            if isinstance(each, cp.Variable)
        }
        self._model = Model(problem, self._stand_ins)
        self.diagnostics: Diagnostics | None = None

    def __call__(self, *values: Any) -> Any:
        start, self.diagnostics = time.perf_counter(), None
        clear(self._model.problem)
        if len(values) == 1 < len(self._inputs) and isinstance(values[0], list | tuple):
            values = tuple(values[0])
        if len(values) != len(self._inputs):
            names = ", ".join(map(written, self._inputs))
            raise DataError(f"This optimizer takes a value for each of {names}; got {len(values)} values.")
        check_order({f"value {number}": given for number, given in enumerate(values, 1)})
        for leaf, given in zip(self._inputs, values, strict=True):
            _assign(parameter := self._stand_ins.get(leaf.id, leaf), given)
            if leaf is not parameter:
                leaf.save_value(parameter.value)
        self.diagnostics = self._model.solve(self._request, start)
        return value(self._outputs)

    def __repr__(self) -> str:
        return f"Optimizer({', '.join(f'{each.name()} {each.shape}' for each in self._inputs)})"


def _listed(given: Any, kind: Any, rule: str) -> list[Any]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(isinstance(each, kind) for each in found):
        raise SpecError(
            f"optimizer's {rule}; got {brief(given)}. Call optimizer(constraints, objective, parameters, outputs)."
        )
    return found


def _assign(parameter: cp.Parameter, given: Any) -> None:
    try:
        array = given if sp.issparse(given) or np.iscomplexobj(given) else numbers(given, "it")
        shape = np.shape(array)
        if [n for n in shape if n != 1] != [n for n in parameter.shape if n != 1]:
            raise ValueError(f"it needs shape {parameter.shape}; got {shape}.")
        parameter.value = array if shape == parameter.shape else np.reshape(array, parameter.shape)
    except ValueError as error:
        raise DataError(f"Cannot give {parameter.name()} the value {brief(given)}: {error}") from None


def _problem(constraints: Any, objective: Any) -> cp.Problem:
    if isinstance(constraints, cp.Problem):
        if objective is not None:
            raise SpecError(
                f"A cvxpy problem has its own objective; got also {brief(objective)}. "
                "Leave it out, and give options by name, as in solver='SCS'."
            )
        return constraints
    found = flattened(constraints)
    if not isinstance(objective, cp.Minimize | cp.Maximize):
        objective = 0 if objective is None else objective
        if not isinstance(objective, cp.Expression | Real):
            raise SpecError(f"The objective must be a scalar cvxpy expression; got {brief(objective)}.")
        objective = cp.Expression.cast(objective)
        if objective.size != 1 or not objective.is_real():
            refuse_broadcasts(list(nodes([objective])))
            raise SpecError(
                f"The objective must be one real number; got {written(objective)}, of shape {objective.shape}. "
                "Reduce it with cp.sum or cp.norm, say."
            )
        objective = cp.Minimize(objective)
    with quietly():
        return cp.Problem(objective, list({id(each): each for each in found}.values()))
