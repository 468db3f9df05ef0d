"""cvxpy's classes of expression, found by name wherever the installed release keeps them.

A class that this release lacks becomes one that matches no node, so whoever looks for it declines the model. Use these
to test a node's type, and cvxpy's public functions to make a node.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import cvxpy as cp


def _classes_by_name() -> dict[str, set[type]]:
    found, stack = defaultdict(set), [cp.Expression]
    while stack:
        kind = stack.pop()
        stack += kind.__subclasses__()
        if kind.__module__.startswith("cvxpy."):
            found[kind.__name__].add(kind)
    return found


_CLASSES = _classes_by_name()


def named(*names: str) -> Any:
    """The one class with the first of these names that cvxpy uses, or else a class that has no instances."""
    for name in names:
        if len(classes := _CLASSES.get(name, set())) == 1:
            return next(iter(classes))
    return type(f"Missing{names[0]}", (), {})


def _family(member: Any) -> Any:
    """The direct subclass of Expression that this node belongs to."""
    return next(kind for kind in type(member).__mro__ if cp.Expression in kind.__bases__)


# No tree can be walked without these two, so they are found from examples and not by name.
Leaf = _family(cp.Constant(0))
Atom = _family(-cp.Constant(0))
Elementwise = named("Elementwise")

# Arithmetic.
AddExpression = named("AddExpression")
NegExpression = named("NegExpression")
MulExpression = named("MulExpression")
DivExpression = named("DivExpression")
multiply = named("multiply")
Sum = named("Sum")
Trace = named("Trace", "trace")
ENTRYWISE = (AddExpression, NegExpression, multiply, DivExpression, Elementwise)

# Atoms that only move, repeat or drop entries.
Promote = named("Promote")
broadcast_to = named("broadcast_to")
transpose = named("transpose")
index = named("index")
reshape = named("reshape")
MOVERS = (
    Promote,
    broadcast_to,
    transpose,
    index,
    reshape,
    *map(named, ("special_index", "Hstack", "Vstack", "Concatenate")),
)

# Other atoms that are linear in any one argument.
psd_wrap = named("psd_wrap")
nsd_wrap = named("nsd_wrap")
OTHER_LINEAR = (
    psd_wrap,
    nsd_wrap,
    *map(named, ("nonneg_wrap", "nonpos_wrap", "symmetric_wrap", "skew_symmetric_wrap", "hermitian_wrap")),
    *map(named, ("cumsum", "diag_vec", "diag_mat", "upper_tri", "kron", "conv", "convolve", "real", "imag", "conj")),
)

# Only these very classes count. A base class proves nothing: cvxpy derives cumprod from AffAtom, and log1p from log.
_ARITHMETIC = (AddExpression, NegExpression, MulExpression, multiply, DivExpression, Sum, Trace)
LINEAR_ATOMS = frozenset(_ARITHMETIC + MOVERS + OTHER_LINEAR)

# Curved atoms.
Abs = named("abs")
Huber = named("HuberAtom", "huber")
KLDiv = named("kl_div")
MatrixFrac = named("MatrixFrac")
Max = named("max")
Maximum = named("maximum")
Min = named("min")
Minimum = named("minimum")
Norm1 = named("norm1")
NormInf = named("norm_inf")
Perspective = named("PerspectiveAtom", "perspective")
GeoMeanApprox = named("GeoMeanApprox")
Pnorm = named("Pnorm")
PnormApprox = named("PnormApprox")
Power = named("Power", "power")
PowerApprox = named("PowerApprox")
QuadForm = named("QuadForm")
QuadOverLin = named("quad_over_lin")
RelEntr = named("rel_entr")
POWERS = (Power, PowerApprox)
PNORMS = (Pnorm, PnormApprox)
# Those that a regression may be spelt with.
CURVED_ATOMS = frozenset((Abs, Huber, Max, Maximum, Minimum, Norm1, NormInf, QuadForm, QuadOverLin, *PNORMS, *POWERS))
