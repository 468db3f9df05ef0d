"""One question put to convexfit, and the ways in which it can turn out."""

from collections.abc import Callable
from dataclasses import dataclass, field

import convexfit as cf
from tests.twins import NO_REFERENCE


@dataclass
class Trial:
    """`fault` says what is wrong with the result of `solve`, or returns None.

    With an `answer`, which holds arguments of `verify`, it gets the review in place of a fit.
    """

    name: str
    spec: cf.Spec
    A: object
    b: object
    fault: Callable
    is_own: bool = False  # has a term or a constraint function of one's own
    is_feasible: bool = True
    has_optimum: bool = True
    answer: dict | None = None
    weights: object = field(default=None, repr=False)

    def solve(self, **options):
        if self.answer is not None:
            return cf.verify(self.spec, self.A, self.b, weights=self.weights, explain=False, **self.answer)
        return cf.solve(self.spec, self.A, self.b, weights=self.weights, **options)

    def outcome(self, **options):
        """One of "right", "wrong", "refused" and "unjudged", with the reason."""
        try:
            result = self.solve(**options)
        except cf.InfeasibleError as error:
            return ("wrong", f"a false conflict: {error}") if self.is_feasible else ("right", None)
        except cf.NoOptimumError as error:
            return ("wrong", f"a false claim: {error}") if self.has_optimum else ("right", None)
        except cf.SolveError as error:
            return "refused", str(error)
        if not self.has_optimum:
            return "wrong", "an answer, although there is no optimum"
        if self.answer is not None and result.verdict == "undetermined":
            return "refused", result.summary
        if (fault := self.fault(result)) is None:
            return "right", None
        return "unjudged" if fault.startswith(NO_REFERENCE) else "wrong", fault


def from_case(case):
    """The trial for a case of the catalogue."""
    is_own = case.constraint in ("cone", "exp", "psd")
    return Trial(case.name, case.spec, case.A, case.b, case.fault, is_own, weights=case.weights)


def against_twin(twin):
    return lambda fit: twin.fault(fit.coef, fit.objective, fit.certificate.lower_bound)


def expecting(verdict):
    return lambda review: None if review.verdict == verdict else f"called {review.verdict}, but is {verdict}"


def against_optimum(fit, reached, best, allowed, size):
    """What is wrong with a fit whose true objective is `reached`. `size` is that of the objective's terms."""
    if not abs(reached - best) <= allowed:
        return f"the objective is {float(reached)}, which is {float(reached - best):.1e} from the optimum"
    if not abs(fit.objective - reached) <= 1e-8 * size + allowed:
        return f"the objective is reported as {fit.objective} but is {float(reached)}"
    return false_bound(fit, best, size)


def false_bound(fit, best, size):
    if not fit.certificate.lower_bound <= best + 1e-10 * size:
        return f"the lower bound is {fit.certificate.lower_bound}, but {float(best)} is possible"
    return None
