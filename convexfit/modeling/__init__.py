"""YALMIP's verbs on plain cvxpy objects.

`optimize` screens a model, rewrites it as its writer meant it, and then takes one of two routes: `regression` lifts
it to a spec for `solve`, and `general` solves any other model as a cone program. `model.py` holds those steps.
"""

from .block_matrices import blocks
from .optimizing import optimize, optimizer
from .variables import sdpvar
from .verbs import between, check, dual, value

__all__ = ["between", "blocks", "check", "dual", "optimize", "optimizer", "sdpvar", "value"]
