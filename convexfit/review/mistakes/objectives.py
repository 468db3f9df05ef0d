"""The objectives that somebody may have minimised while meaning a spec's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import NamedTuple

from ...spec.losses import Poisson
from ...spec.model import Spec
from ...spec.term import Term
from ...spec.terms import Norm1, Norm2, NormInf, Quantile, SumSquares
from ..conventions import CONVENTIONS, LIBRARIES, STACKED, Convention, Routine, Sizes, bare, counted, routines

_FITS = {SumSquares: "least squares", Norm1: "the L1 loss", NormInf: "the L∞ loss"}
# With more columns than this, a norm takes far longer to minimise than its square.
MANY_COLUMNS = 100
# Beyond this, the square of a λ or of its inverse may overflow.
LARGEST_LAM = 1e100


class Objective(NamedTuple):
    """`key` names it whatever the data, and is empty for the spec's own."""

    key: str
    spec: Spec
    words: str = ""
    stops_early: bool = False  # in some library that has this objective
    is_slight: bool = True  # whether it may move the optimum only slightly, even where λ matters


def objectives(spec: Spec, sizes: Sizes) -> Iterator[Objective]:
    yield Objective("", spec, stops_early=any(each.stops_early for each in routines(spec)))
    if terms := counted(spec):
        # Where a lone term has a factor, α may have been taken with it or without.
        for alpha in dict.fromkeys([spec.lam, spec.lam * (terms[0].scale if len(terms) == 1 else 1)]):
            yield from _scalings(spec, alpha, sizes)
    if not terms and spec.loss.is_loss_only:
        yield _default_ridge(spec, sizes)
    if terms and sizes.rows > sizes.data.columns.count:  # or it would explain any fit through all the rows
        yield Objective("unpenalised", replace(spec, lam=0.0), "no penalty", is_slight=False)
    if any(term.center is not None for term in terms):
        uncentred = sum(replace(term, center=None) for term in terms)
        yield Objective("uncentred", replace(spec, penalty=uncentred), "no center")  # type: ignore[arg-type]
    yield from _other_powers(spec)
    if isinstance(spec.loss, Quantile) and spec.loss.tau != 0.5:
        mirrored = replace(spec.loss, tau=1 - spec.loss.tau)
        yield Objective("mirrored", replace(spec, loss=mirrored), f"τ = {mirrored.tau:g}, which is 1 − τ")
    if not terms and type(spec.loss) in _FITS and sizes.data.columns.count <= MANY_COLUMNS:
        others = [kind for kind in _FITS if kind is not type(spec.loss)]
        yield from (Objective(_FITS[kind], replace(spec, loss=kind()), _FITS[kind], is_slight=False) for kind in others)
    if spec.constraints:
        yield Objective("unconstrained", replace(spec, constraints=()), "no constraints")


def _default_ridge(spec: Spec, sizes: Sizes) -> Objective:
    """scikit-learn's classifiers and its PoissonRegressor have a ridge unless told otherwise."""
    lam, setting = (sizes.m / 2, "alpha = 1") if isinstance(spec.loss, Poisson) else (0.5, "C = 1")
    found = replace(spec, penalty=SumSquares(), lam=lam * spec.loss.scale)
    words = f"the penalty {found.lam:.6g} ‖x‖², which is scikit-learn's default of {setting}"
    return Objective("ridge", found, words, stops_early=True)


def rescaled(spec: Spec, factor: Callable[[Term], float]) -> Spec:
    """The spec with each term of its penalty multiplied by a factor. What the factors share goes into λ."""
    terms = counted(spec)
    if not terms:
        return spec
    factors = [factor(term) for term in terms]
    if len(set(factors)) == 1:
        return replace(spec, lam=spec.lam * factors[0])
    mean = sum(each * term.scale for each, term in zip(factors, terms, strict=True)) / sum(t.scale for t in terms)
    penalty = sum(term * (each / mean) for each, term in zip(factors, terms, strict=True))
    return replace(spec, lam=spec.lam * mean, penalty=penalty)  # type: ignore[arg-type]


def _scalings(spec: Spec, alpha: float, sizes: Sizes) -> Iterator[Objective]:
    """Each convention at this α, written back in the spec's terms."""
    terms = counted(spec)
    may_be_squared = alpha < LARGEST_LAM and all(isinstance(term, SumSquares) for term in terms)
    may_be_inverse = alpha > 1 / LARGEST_LAM and spec.loss.takes_labels
    by_formula: dict[str, list[Convention]] = {}
    for each in CONVENTIONS:
        has_power = may_be_inverse if each.symbol == "C" else each.power == 1 or may_be_squared
        if has_power and (not each.by_spread or isinstance(spec.loss, SumSquares)):
            by_formula.setdefault(each.formula(spec), []).append(each)
    common = spec.loss.scale / (terms[0].scale if len(terms) == 1 else 1)
    for formula, alike in by_formula.items():
        first = alike[0]
        found = rescaled(replace(spec, lam=alpha**first.power * common), partial(first.factor, sizes=sizes))
        if found == spec:
            continue
        users = [each for each in routines(spec) if each.convention in alike]
        words = f"λ = {found.lam:.6g}"
        if found.penalty != spec.penalty:
            words += " on " + " + ".join(f"{term.scale:.4g} {bare(term)}" for term in counted(found))
        words += f", which is {formula} at {first.symbol} = {alpha:.6g}" + _credit(users, first)
        stops_early = any(each.stops_early for each in users)
        yield Objective(f"{formula} {alpha}", found, words, stops_early, is_slight=found.penalty != spec.penalty)


def _credit(users: list[Routine], convention: Convention) -> str:
    names: dict[str, list[str]] = {}
    for each in users:
        names.setdefault(LIBRARIES[each.library], []).append(each.name)
    places = [library if own == [library] else f"{library} ({', '.join(own)})" for library, own in names.items()]
    if convention == STACKED:
        places.append("the stacked form [A; αI]")
    if len(places) > 1:
        return f", as in {', '.join(places[:-1])} and {places[-1]}"
    return f", as in {places[0]}" if places else ""


def other_power(term: Term) -> Term:
    """‖v‖₂ for ‖v‖², and the reverse. Any other term stays as it is."""
    kind = {SumSquares: Norm2, Norm2: SumSquares}.get(type(term))
    return kind(**{field.name: getattr(term, field.name) for field in fields(Term)}) if kind else term


def _other_powers(spec: Spec) -> Iterator[Objective]:
    if not (terms := counted(spec)):  # then squaring the loss moves no optimum
        return
    others = [other_power(term) for term in terms]
    for loss in dict.fromkeys([spec.loss, other_power(spec.loss)]):
        for penalty in dict.fromkeys([tuple(terms), tuple(others)]):
            changed = [(old, new) for old, new in zip((spec.loss, *terms), (loss, *penalty), strict=True) if old != new]
            if changed:
                found = replace(spec, loss=loss, penalty=sum(penalty))  # type: ignore[arg-type]
                how = "not squared" if isinstance(changed[0][1], Norm2) else "squared"
                formula = str(replace(found, constraints=(), intercept=False, standardize=False))
                formula = formula.removeprefix("minimise ").replace("b − Ax", "r")
                yield Objective(formula, found, f"{'a norm' if len(changed) == 1 else 'norms'} {how}: {formula}")
