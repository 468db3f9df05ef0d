"""Read `solvers=`: which solver runs under which label, and with what options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..conic.backends import Backend, backend, installed, package_version
from ..errors import SpecError, listing, naming, require
from ..spec.arguments import brief
from .rows import written

AUTO = "auto"
ESTIMATORS = ("sklearn", "sgd")


class Entry(NamedTuple):
    """A solver with a `name` and its own `options`, or else the user's `function`."""

    label: str
    name: str = ""
    options: Mapping[str, Any] = {}
    function: Callable[..., Any] | None = None

    @property
    def is_back_end(self) -> bool:
        return self.function is None and self.name not in (AUTO, *ESTIMATORS)

    @property
    def version(self) -> str | None:
        if self.function is not None:
            return None
        if self.is_back_end:
            return Backend(self.name).version
        return package_version("convexfit" if self.name == AUTO else "scikit-learn")


def checked_entries(solvers: Any) -> list[Entry]:
    if solvers is None:
        return [Entry(name, name) for name in installed()]
    if isinstance(solvers, Mapping):
        entries = [_labelled(label, how) for label, how in solvers.items()]
    elif isinstance(solvers, Iterable) and not isinstance(solvers, str) and not _is_pair(solvers):
        entries = [_entry(how) for how in solvers]
    else:
        entries = [_entry(solvers)]
    if not entries:
        raise SpecError(
            f"solvers must name at least one solver; got {brief(solvers)}. Installed: {listing(installed())}."
        )
    by_label: dict[str, Entry] = {}
    for entry in entries:
        if by_label.setdefault(entry.label, entry) != entry:
            raise SpecError(f"Two solvers have the label {entry.label!r}. Give each its own: solvers={{label: how}}.")
    return list(by_label.values())


def _is_pair(how: Any) -> bool:
    return isinstance(how, tuple | list) and len(how) == 2 and isinstance(how[1], Mapping)


def _labelled(label: Any, how: Any) -> Entry:
    """Bare options are for the solver that the label names."""
    with naming(f"solvers[{label!r}]"):
        return _entry((label, how) if isinstance(how, Mapping) else how)._replace(label=str(label))


def _entry(how: Any) -> Entry:
    if callable(how):
        return Entry(getattr(getattr(how, "func", how), "__name__", type(how).__name__), function=how)
    given, options = how if _is_pair(how) else (how, {})
    if not isinstance(given, str) or not all(isinstance(key, str) for key in options):
        raise SpecError(
            "A solver must be a name, a name with options as in ('OSQP', {'max_iter': 50}), or a function; "
            f"got {brief(how)}."
        )
    name = _name(given)
    entry = Entry(f"{name} ({written(options)})" if options else name, name, dict(options))
    if options and name == AUTO:
        raise SpecError(f"'auto' takes no options; got {brief(options)}. Set its tolerance with accuracy=.")
    if options and entry.is_back_end:
        Backend(name).check_options({key: value for key, value in options.items() if key != "verbose"})
    return entry


def _name(given: str) -> str:
    name = given.lower()
    if name in ESTIMATORS:
        require("sklearn", "sklearn", f"Comparing with {name!r}")
    try:
        return name if name in (AUTO, *ESTIMATORS) else backend(given).name
    except SpecError as error:
        raise SpecError(f"{error} compare also takes {AUTO}, {listing(ESTIMATORS)}.") from None
