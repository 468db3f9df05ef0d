"""Other people's answers and parameters: judge them, explain them, and translate a spec into their terms."""

from .translating import Translation, translate
from .verifying import Review, verify

__all__ = ["Review", "Translation", "translate", "verify"]
