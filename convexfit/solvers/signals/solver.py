"""Which methods suit a signal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...certify.certificate import Candidate
from ...regression import Regression
from ..base import Clock, Log, Proposal, Solver
from .band import Band, bandwidth
from .chain import Chain
from .cuts import Cuts, has_common_bounds
from .form import Signal
from .network import Network

# Below this many coefficients, the general solvers are done before numba or SciPy's optimisers have loaded.
FEWEST_COEFFICIENTS = 5000
# The same where there is a closed form.
LONG = 200_000
WIDEST_BAND = 12  # the cost grows with its square
# On a long signal with a wider band than this, the general solvers take gigabytes and have fewer digits to work with.
WIDEST_RETRIED = 3
CUTS = "minimum cuts"


@dataclass(frozen=True)
class SignalSolver(Solver):
    """A method for signals, prepared for one problem."""

    name: str
    candidates: Callable[[Clock], Iterable[Candidate]]

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        for candidate in self.candidates(log.clock):
            yield Proposal(candidate, state=problem.spec.lam)
            if not candidate.is_precise:  # under an offset or a large λ, the check needs more digits
                yield Proposal(candidate._replace(is_precise=True), state=problem.spec.lam)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """Cuts go on from the neighbour's flow. The other methods gain too little from it, and propose nothing."""
        signal = Signal.of(problem) if self.name == CUTS and answer.state and problem.spec.lam else None
        if signal and (network := Network.of(signal)):
            dual, ratio = answer.candidate.dual, problem.spec.lam / answer.state
            terms = (*signal.penalties, *signal.constraints)
            known: dict[Any, Any] = dict(zip(terms, (*dual.penalties, *dual.constraints), strict=True))
            duals = [ratio * known[each] for each in signal.couplings]
            warm = SignalSolver(CUTS, lambda clock: [Cuts(network, clock, duals).solve()])
            yield from warm.solve(problem, None, log)


def signals_first(problem: Regression, general: Iterable[Solver]) -> Iterator[Solver]:
    """The methods for a large signal with coupled coefficients, fastest first, and then the general solvers."""
    is_large = problem.n >= FEWEST_COEFFICIENTS and (problem.n >= LONG or not problem.has_formula)
    signal = Signal.of(problem) if is_large else None
    if signal and signal.couplings:
        yield from _on_network(signal)
        if (width := bandwidth(signal)) <= WIDEST_BAND:
            yield SignalSolver("banded interior point", lambda clock: Band(signal, clock).candidates())
            if problem.n >= LONG and width > WIDEST_RETRIED:
                return
    yield from general


def _on_network(signal: Signal) -> Iterator[Solver]:
    if network := Network.of(signal):
        if chain := Chain.of(network):
            name = "pool adjacent violators" if chain.is_isotonic else "dynamic programming"
            yield SignalSolver(name, lambda clock: [chain.solve()])
        elif has_common_bounds(network):
            yield SignalSolver(CUTS, lambda clock: [Cuts(network, clock).solve()])
