"""The installed solvers that the tests name. ECOS_BB is ECOS again, and SCIPY is HiGHS."""

import cvxpy as cp

BACK_ENDS = [name for name in cp.installed_solvers() if name not in ("ECOS_BB", "SCIPY")]
