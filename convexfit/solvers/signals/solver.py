"""Which methods suit a signal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ...certify.certificate import Candidate
from ...regression import Regression
from ..base import Clock, Log, Proposal, Solver
from .band import Band, is_banded
from .chain import Chain
from .cuts import Cuts, has_common_bounds
from .form import Signal
from .network import Network

# Below this many coefficients, the general solvers are done before numba or SciPy's optimisers have loaded.
FEWEST_COEFFICIENTS = 5000
# The same where there is a closed form.
FEWEST_WITH_FORMULA = 200_000


@dataclass(frozen=True)
class SignalSolver:
    """A method for signals, with the one problem that it has been prepared for."""

    name: str
    problem: Regression
    candidates: Callable[[Clock], Iterable[Candidate]]

    @property
    def description(self) -> str:
        return self.name

    def supports(self, problem: Regression) -> bool:
        return problem is self.problem

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        for candidate in self.candidates(log.clock):
            yield Proposal(candidate)
            if not candidate.is_precise:  # under an offset or a large λ, the check needs more digits
                yield Proposal(candidate._replace(is_precise=True))

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """Nothing: these methods gain too little from a neighbour's answer."""
        return iter(())


def signal_solvers(problem: Regression) -> Iterator[Solver]:
    """The methods that suit, fastest first. None, unless the problem is a large signal with coupled coefficients."""
    if problem.n < FEWEST_COEFFICIENTS or (problem.has_formula and problem.n < FEWEST_WITH_FORMULA):
        return
    signal = Signal.of(problem)
    if signal is None or not signal.couplings:
        return
    if network := Network.of(signal):
        if chain := Chain.of(network):
            name = "pool adjacent violators" if chain.is_isotonic else "dynamic programming"
            yield SignalSolver(name, problem, lambda clock: [chain.solve()])
        elif has_common_bounds(network):
            yield SignalSolver("minimum cuts", problem, lambda clock: [Cuts(network, clock).solve()])
    if is_banded(signal):
        yield SignalSolver("banded interior point", problem, lambda clock: Band(signal, clock).candidates())
