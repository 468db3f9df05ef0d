"""Other people's answers and parameters: judge them, explain them, and translate a spec into their terms."""

from .exactness import Exact, exact
from .grading import Grades, grade
from .reviews import Review
from .translating import Translation, translate
from .verifying import verify

__all__ = ["Exact", "Grades", "Review", "Translation", "exact", "grade", "translate", "verify"]
