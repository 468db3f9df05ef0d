"""The tolerances for cone programs, besides those that the checker of fits has too."""

from ...linalg.matrices import EPS

# A limit is the rounding error of a 0 if it is below this share of its row's coefficients and of the limits near it.
# Sums of a few numbers up to 1e4 leave errors of this size.
NOISE = 1e-11

# So is an entry of A below this share of the largest in both its row and its column, as cos(π/2) is in a rotation.
NOISY_ENTRY = 64 * EPS

# An inequality that 0 meets says nothing of natural sizes if its limit is this many times the smallest.
IDLE_LIMIT = 1e4

# A linear row holds to this share of its natural size, as polish leaves it. So must an LP's or a QP's gradient balance,
POLISHED = 1e-12
# and on curved cones the residuals must be this small, unless a second answer confirms the first.
CONVERGED = 1e-9

# Beside curved cones, an equality may be off by this share of `tol`.
ROUNDED_DATA = 0.1

# A natural size may be an offset. So it counts as at most this many of the user's own units,
USER_UNITS = 1e3
# or as much as makes the tolerance this share of it, which is all but rounding.
LEAST_TOLERANCE = 16 * EPS

# Limits explain a point, and so excuse its rounding errors, if it is at most this many times as large as they are.
EXPLAINED = 10

# A point that is this many times as large has run off, and rounding no longer excuses it.
RUN_OFF = 1e6
RUN_OFF_VIOLATION = 10  # times `tol`, the most that it may violate a constraint by, rounding included
BLURRED = 1e-3  # the most that the rounding of its gradient may cost, as a share of the objective

# An optimum that cannot be told from 0 has no relative gap. It is held to `tol` times this share of its natural size,
ZERO_OPTIMUM = 1e-3
# and as a last resort, any optimum below this share is held to `tol` times that.
TINY_OPTIMUM = 1e-2

# Both hold for a point up to this many times its natural size. Further out, the 0 is only being approached.
FARTHEST_ZERO = 1e9

# An objective is told from 0 once it is this many times its gap.
CLEAR_OF_ZERO = 10

# Rounding explains a violation only below this share of the row's limit. Past that, the point is too large to tell.
VISIBLE_LIMIT = 1e-2
LEAST_VISIBLE = 1e-6  # a smaller limit, in the user's units, may well be lost in the rounding of an ordinary point

# The backward error of a ray in linear rows. It is the least that repair reaches, so that thin margins tell.
RAY_ERROR = 8 * EPS

# A ray's sum must be this many times what its backward error explains. It is small because limits may hold an offset.
RAY_MARGIN = 8
