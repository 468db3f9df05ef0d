"""Exponential back-off for a warm start, which is wasted work whenever it fails."""

LONGEST_PAUSE = 31  # calls; so a start that works again is soon noticed


class Backoff:
    """After each failure in a row, the start sits out 0, 1, 3, 7, … calls."""

    def __init__(self) -> None:
        self._pause = self._skips = 0

    def sits_out(self) -> bool:
        """Ask once for each call."""
        is_paused = self._skips > 0
        self._skips -= is_paused
        return is_paused

    def note(self, has_failed: bool) -> None:
        self._skips = self._pause if has_failed else 0
        self._pause = min(2 * self._pause + 1, LONGEST_PAUSE) if has_failed else 0
