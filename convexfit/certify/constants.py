"""The checker's tolerances, besides the user's `tol`. None is absolute, so none has a unit."""

from ..linalg.matrices import EPS

# The backward error of the theorem: the dual must balance once each entry of the data moves by this share of itself.
# The rounding errors of a sum of a million terms stay well below it.
BACKWARD_ERROR = 64 * EPS

# Redundant constraints have multipliers that can grow without limit and cancel, and the backward error of those would
# hide any gradient. Up to this many times the objective's gradient, it hides at most 1e-5 of it.
LARGEST_MULTIPLIER = 1e9

# A column with no gradient takes that of a column which constraints tie it to, through up to this many others.
LONGEST_CHAIN = 32

# One outlier can make the objective as large as it likes. So the gap is relative to at most this many times the loss
# of typical residuals, which leaves room for ordinary heavy tails.
OUTLIER_CAP = 1e3

# An optimum of 0 has no relative gap. Residuals count as 0 up to this share of b's spread: a few roundings of a sum.
EXACT_FIT = 32 * EPS

# Beside its level, b's spread counts as at least this share, so that a constant b still has a scale.
LEAST_SPREAD = EPS**0.5

# Storing an answer in float64 may cost at most this share of the objective, or of the loss at b's spread if that is
# larger. Past that it is no answer.
STORAGE_CAP = 1e-2

# Somebody else's answer may be this far from an optimum in each entry: a few roundings.
ANSWER_ROUNDING = 4 * EPS

# On an exact fit it may be this far, which is what a stable solver reaches at a condition number of a few hundred.
EXACT_ANSWER_ROUNDING = 1e-13

# Constraints conflict only by a margin of this many times their own backward error. A point that met them all would
# then have terms this many times larger than their limits, which cancel to the last digit.
CONFLICT_MARGIN = 1e3

# The rows that lead a conflict are those whose term is over this share of the largest.
LEADING_TERM = 1e-3


def feasibility_tolerance(tol: float) -> float:
    """A constraint is held to a hundredth of `tol`, though never more loosely than 1e-9 or beyond rounding."""
    return min(max(tol / 100, 1e-13), 1e-9)


# For cone programs.

# A limit is the rounding error of a 0 if it is below this share of its row's coefficients and of the limits near it.
# Sums of a few numbers up to 1e4 leave errors of this size.
NOISE = 1e-11

# So is an entry of A below this share of the largest in both its row and its column, as cos(π/2) is in a rotation.
NOISY_ENTRY = 64 * EPS

# A point stands on its own if its residuals are below these shares of their natural sizes: a polished point of an LP or
# QP, and what an interior-point method reaches on curved cones. Any other must be confirmed by a second answer.
POLISHED = 1e-12
CONVERGED = 1e-9

# Until it is confirmed, no size counts as more than this many of the user's own units, since it may be an offset.
LARGEST_UNCONFIRMED = 1e4

# An optimum that cannot be told from 0 has no relative gap. It is held to `tol` times this share of its natural size.
ZERO_OPTIMUM = 1e-3

# As a last resort, so is any optimum below this share.
TINY_OPTIMUM = 1e-2

# Both hold for a point up to this many times its natural size. Further out, the 0 is only being approached.
FARTHEST_ZERO = 1e9

# An objective is told from 0 once it is this many times its gap.
CLEAR_OF_ZERO = 10

# Rounding explains a violation only below this share of the row's limit. Past that, the point is too large to tell.
VISIBLE_LIMIT = 1e-2
LEAST_VISIBLE = 1e-6  # a smaller limit, in the user's units, may well be lost in the rounding of an ordinary point

# The backward error of a ray. It is the least that repair reaches, so that a thin margin is seldom taken for none.
RAY_ERROR = 8 * EPS

# A ray's sum must be this many times what its backward error explains. It is small because limits may hold an offset.
RAY_MARGIN = 8
