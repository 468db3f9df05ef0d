"""The checker's tolerances, besides the user's `tol`. None is absolute, so none has a unit."""

from ..linalg.matrices import EPS

# The backward error of the theorem: the dual must balance once each entry of the data moves by this share of itself.
# The rounding errors of a sum of a million terms stay well below it.
BACKWARD_ERROR = 64 * EPS

# A squared loss is measured from its Gram matrix if that has no eigenvalue below this, on columns of unit length. The
# rounding errors of a gradient then cost a gap of under 1e-16 of the loss's terms.
LEAST_EIGENVALUE = 1e-8

# And only while rounding is bounded by this share of the loss. A closer fit is measured on its rows.
MOST_CANCELLATION = 1e-9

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

# A stiff penalty with a kink at 0 is known only to about 30 digits of its terms, which can be worth more than that. So
# many such roundings count as 0 too, but never more than residuals of this share of b's spread would cost.
KINK_ROUNDINGS, STIFF_EXACT_FIT = 32, 1e-10

# Beside its level, b's spread counts as at least this share, so that a constant b still has a scale.
LEAST_SPREAD = EPS**0.5

# Storing an answer in float64 may cost at most this share of the objective, or of the loss at b's spread if that is
# larger. Past that it is no answer.
STORAGE_CAP = 1e-2

# Somebody else's answer may be this far from an optimum in each entry: a few roundings.
ANSWER_ROUNDING = 4 * EPS

# On an exact fit it may be this far, which is what a stable solver reaches at a condition number of a few hundred.
EXACT_ANSWER_ROUNDING = 1e-13

# Two certified objectives that differ by less than this share are the same.
TIE = 1e-12

# Constraints conflict only by a margin of this many times their own backward error. A point that met them all would
# then have terms this many times larger than their limits, which cancel to the last digit.
CONFLICT_MARGIN = 1e3

# The rows that lead a conflict are those whose term is over this share of the largest.
LEADING_TERM = 1e-3

# Under a limit on the residuals, each may be off by this share of its row's terms: b and x are stored in float64.
ROW_ROUNDING = 4 * EPS

# A limit of 0 holds this closely, whatever `tol` is. More would let a point ignore A's small singular values.
ZERO_LIMIT_TOLERANCE = 1e-13

# The least loss is above such a limit only if it stays so with this many times that rounding in each residual.
MISS_MARGIN = 4


def sum_rounding(count: int) -> float:
    """The error of a sum of so many terms, as a share of them. Errors of either sign add up as a random walk does."""
    return max(BACKWARD_ERROR, count**0.5 * EPS)


def feasibility_tolerance(tol: float) -> float:
    """A constraint is held to a hundredth of `tol`, though never more loosely than 1e-9 or beyond rounding."""
    return min(max(tol / 100, 1e-13), 1e-9)
