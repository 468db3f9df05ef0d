"""`optimize` and `optimizer`."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..data.alignment import check_order
from ..errors import DataError, SpecError
from ..linalg.matrices import dense
from ..quiet import quietly
from ..spec.arguments import brief, numbers
from .ambiguities import refuse_misreadings
from .diagnostics import Diagnostics
from .model import PreparedModel
from .objectives import checked_objective, computable
from .pins import enclosed_variables, is_selection, overlap, pin
from .request import Request, checked_request
from .results import clear, copy_outcome
from .trees import Node, nodes, reading, written
from .variables import stand_in
from .verbs import evaluated, flattened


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
    value remains. `tol` is relative: by default 1e-8 for a regression, an LP or a QP, and 1e-6 for any other model.
    `options` go to the named solver, and `verbose` shows the solver's log.
    """
    start, problem = time.perf_counter(), _problem(constraints, objective)
    clear(problem)
    request = checked_request(solver, tol, time_limit, options, verbose)
    solved = _to_solve(problem)
    found = PreparedModel(solved).solve(request, start)
    copy_outcome(solved, problem)
    return found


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

    Each is one item or a list. A parameter is a `cvxpy.Parameter` or, as in YALMIP, a variable or a slice of one. For a
    ready problem, call `optimizer(problem, parameters, outputs)`.
    """
    if isinstance(constraints, cp.Problem) and objective is not None and (parameters is None or outputs is None):
        outputs = outputs if parameters is None else parameters  # it has no objective, so the others stand one early
        objective, parameters = None, objective
    request = checked_request(solver, tol, time_limit, options, verbose)
    return Optimizer(_problem(constraints, objective), parameters, outputs, request)


class Optimizer:
    """Call it with a value for each parameter. It gives the outputs' values, which are NaN after a failure.

    `diagnostics` is the outcome of the last call.
    """

    def __init__(self, problem: cp.Problem, parameters: Any, outputs: Any, request: Request) -> None:
        given = _listed(parameters, _is_input, "parameters must be cvxpy parameters, variables or slices of variables")
        _refuse_repeats(given)
        enclosed = enclosed_variables(problem)
        self._inputs = [_Input(each, enclosed) for each in given]
        self._outputs = _listed(outputs, _is_expression, "outputs must be cvxpy expressions")
        self._gives_list = isinstance(outputs, list | tuple)
        refuse_misreadings(list(nodes(self._outputs)))
        stand_ins = {each.given.id: each.parameter for each in self._inputs if each.is_variable and not each.is_pinned}
        pins = [pin(each.given, each.parameter) for each in self._inputs if each.is_pinned]
        self._problem, self._solved = problem, _to_solve(problem, pins)
        self._model, self._request = PreparedModel(self._solved, stand_ins), request
        self.diagnostics: Diagnostics | None = None

    def __call__(self, *values: Any) -> Any:
        start, self.diagnostics = time.perf_counter(), None
        try:
            self._assign(values)
        except BaseException:
            clear(self._solved)
            clear(self._problem)
            raise
        try:
            self.diagnostics = self._model.solve(self._request, start)
        finally:
            copy_outcome(self._solved, self._problem)
        found = [evaluated(output) for output in self._outputs]
        return found if self._gives_list else found[0]

    def _assign(self, values: Sequence[Any]) -> None:
        if len(values) == 1 < len(self._inputs) and isinstance(values[0], list | tuple):
            values = values[0]
        if len(values) != len(self._inputs):
            names = ", ".join(written(each.given) for each in self._inputs)
            raise DataError(f"This optimizer takes a value for each of {names}; got {len(values)} values.")
        if len(values) > 1 and not all(type(given) in (np.ndarray, float, int) for given in values):
            check_order({f"value {number}": given for number, given in enumerate(values, 1)})
        for each, given in zip(self._inputs, values, strict=True):
            each.assign(given)

    def __repr__(self) -> str:
        return f"Optimizer({', '.join(f'{written(each.given)} {each.given.shape}' for each in self._inputs)})"


class _Input:
    """One of an optimizer's parameters as the user gave it, and the cvxpy parameter that takes its values."""

    def __init__(self, given: Node, enclosed: set[int]) -> None:
        self.given = given
        self.is_variable = isinstance(given, cp.Variable)
        is_slice = not isinstance(given, cp.Variable | cp.Parameter)
        self.is_pinned = is_slice or (self.is_variable and given.id in enclosed)
        if is_slice:
            self.parameter = cp.Parameter(given.shape, name=written(given), complex=given.is_complex())
        else:
            self.parameter = stand_in(given) if self.is_variable else given
        # Any real array of the right shape suits such a parameter, which spares cvxpy's slow check.
        self._is_unrestricted = type(self.parameter) is cp.Parameter and not any(self.parameter.attributes.values())

    def assign(self, given: Any) -> None:
        try:
            array = self._shaped(given)
            if self._is_unrestricted and type(array) is np.ndarray and array.dtype == float:
                self.parameter.save_value(array)
            else:
                with reading([self.parameter]):
                    self.parameter.value = array if self._is_unrestricted else dense(array)
        except ValueError as error:
            raise DataError(f"Cannot give {self.parameter.name()} the value {brief(given)}: {error}") from None
        if self.is_variable:
            self.given.save_value(dense(array))

    def _shaped(self, given: Any) -> Any:
        """A copy of the value, in the parameter's shape."""
        is_ready = type(given) is np.ndarray and given.dtype == float and not np.isnan(given).any()
        if is_ready:
            array = given.copy()
        elif sp.issparse(given):
            array = sp.csr_array(given, copy=True) if given.ndim == 2 else given.toarray()
        else:
            array = np.array(given) if np.iscomplexobj(given) else numbers(given, "it")
        shape = self.parameter.shape
        if array.shape == shape:
            return array
        if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"it needs shape {shape}; got {array.shape}.")
        return dense(array).reshape(shape)


def _is_input(given: Any) -> bool:
    return isinstance(given, cp.Parameter) or is_selection(given)


def _is_expression(given: Any) -> bool:
    return isinstance(given, cp.Expression)


def _listed(given: Any, is_valid: Callable[[Any], bool], rule: str) -> list[Any]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(map(is_valid, found)):
        raise SpecError(
            f"optimizer's {rule}; got {brief(given)}. Call optimizer(constraints, objective, parameters, outputs)."
        )
    return found


def _refuse_repeats(inputs: list[Node]) -> None:
    ids = [each.id for each in inputs if isinstance(each, cp.Parameter)]
    selections = [each for each in inputs if not isinstance(each, cp.Parameter)]
    if len(set(ids)) < len(ids) or overlap(selections):
        raise SpecError(f"optimizer's parameters must differ in every entry; got {', '.join(map(written, inputs))}.")


def _problem(constraints: Any, objective: Any) -> cp.Problem:
    if isinstance(constraints, cp.Problem):
        if objective is not None:
            raise SpecError(
                f"A cvxpy problem has its own objective; got also {brief(objective)}. "
                "Leave it out, and give options by name, as in solver='SCS'."
            )
        return constraints
    found = flattened(constraints)
    objective = checked_objective(objective)
    with quietly():
        return cp.Problem(objective, list({id(each): each for each in found}.values()))


def _to_solve(problem: cp.Problem, pins: Sequence[cp.Constraint] = ()) -> cp.Problem:
    """The problem itself, or one with the same variables and constraints that is solved in its place."""
    objective = computable(problem.objective)
    if objective is problem.objective and not pins:
        return problem
    with quietly():
        return cp.Problem(objective, [*problem.constraints, *pins])
