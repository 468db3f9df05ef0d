"""YALMIP's verbs on plain cvxpy objects.

`optimize` screens a model, rewrites its quadratics, and then takes one of two routes: `regression` lifts it to a
spec for `solve`, and `general` hands any other model to a cvxpy solver and checks what comes back.
"""

from .optimizing import optimize, optimizer
from .verbs import between, check, dual, sdpvar, value

__all__ = ["between", "check", "dual", "optimize", "optimizer", "sdpvar", "value"]
