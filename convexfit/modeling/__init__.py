"""YALMIP's verbs on plain cvxpy objects.

`optimize` screens a model, rewrites its quadratics, and then takes one of two routes: `regression` lifts it to a
spec for `solve`, and `general` hands any other model to a cvxpy solver and checks what comes back.
"""

from .block_matrices import blocks
from .optimizing import optimize, optimizer
from .variables import sdpvar
from .verbs import between, check, dual, value

__all__ = ["between", "blocks", "check", "dual", "optimize", "optimizer", "sdpvar", "value"]
