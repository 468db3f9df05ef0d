"""The subcommand `fit`: one fit, or one for each target and quantile, with or without a bootstrap."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import convexfit as cf

from ..display import Grid
from ..errors import SpecError, naming
from .options import Json, ModelOptions, Output, Plot, Save, SolverOptions, TableOptions
from .output import Outputs, fit_data, present


def _resampling(help: str) -> Any:
    return Option(help=help, rich_help_panel="Error bars", show_default=False)


@dataclass(frozen=True)
class BootstrapOptions:
    bootstrap: Annotated[int | None, _resampling("Add standard errors and intervals, from so many resamples.")] = None
    level: Annotated[float | None, _resampling("The intervals' level; by default 0.95.")] = None
    seed: Annotated[int | None, _resampling("Seeds the resamples; by default 0.")] = None
    groups: Annotated[str | None, _resampling("A column of labels; whole groups of rows are drawn.")] = None

    def keywords(self) -> dict[str, Any]:
        """Empty without a bootstrap."""
        given = {"resamples": self.bootstrap, "level": self.level, "seed": self.seed, "groups": self.groups}
        given = {name: value for name, value in given.items() if value is not None}
        if given and self.bootstrap is None:
            raise SpecError(f"--{next(iter(given))} acts on a bootstrap. Add --bootstrap 1000, or leave it out.")
        return given


@dataclass(frozen=True)
class _Case:
    """One fit. `column` is its target's place among the table's."""

    label: str
    target: str
    column: int
    spec: "cf.Spec"


def fit(
    data: TableOptions,
    model: ModelOptions,
    solving: SolverOptions,
    resampling: BootstrapOptions,
    jobs: Annotated[int, Option(help="How many processes share many fits; -1 for one per core.")] = 1,
    json: Json = False,
    plot: Plot = None,
    save: Save = None,
    output: Output = None,
) -> None:
    """Fit a model and certify the answer."""
    specs, resamples = model.resolve_each(), resampling.keywords()
    spec, outputs = next(iter(specs.values())), Outputs([data.file, model.spec], plot, output, save)
    table = data.read(spec, may_be_several=True, groups=resampling.groups)
    cases = _cases(table, {tau: model.with_signs(each, table) for tau, each in specs.items()})
    spec, options = cases[0].spec, {"weights": table.weights, **vars(solving)}
    if len(cases) > 1 and (save or (plot and resamples)):
        raise SpecError(
            f"--{'save' if save else 'plot'} is for one fit; got {len(cases)}. Give one --target and --tau."
        )
    if resamples:
        options |= resamples | {"n_jobs": jobs, "groups": table.groups}
        report, facts = _with_error_bars(table, cases, outputs, options)
    elif len(cases) > 1:
        report, facts = _several(table, cases, outputs, options | {"n_jobs": jobs})
    else:
        report, facts = _single(table, spec, outputs, options)
    if len(cases) > 1:
        about = ({"target": each.target, "model": str(each.spec), "spec": each.spec.to_dict()} for each in cases)
        facts = [{"fits": [own | more for own, more in zip(about, facts, strict=True)]}]
    present(json, spec, table, report, facts[0])


Result = tuple[list[str | Grid], list[dict[str, Any]]]  # the report, and the facts of each fit


def _cases(table: "cf.Table", specs: dict[float | None, "cf.Spec"]) -> list[_Case]:
    cases = []
    for column, target in enumerate(table.targets):
        for tau, spec in specs.items():
            label = target
            if len(specs) > 1:
                label = f"{target}, τ = {tau}" if len(table.targets) > 1 else f"τ = {tau}"
            cases.append(_Case(label, target, column, spec))
    return cases


def _target(table: Any, columns: Any) -> Any:
    return table.b if table.b.ndim == 1 else table.b[:, columns]


def _single(table: "cf.Table", spec: "cf.Spec", outputs: Outputs, options: dict[str, Any]) -> Result:
    found = cf.solve(spec, table.A, table.b, **options)
    outputs.write_fit(found, table)
    intercept = [("(intercept)", found.intercept)] if spec.intercept else []
    outputs.write_table(["column", "coefficient"], [*intercept, *found.named.items()])
    counted = slice(None) if table.weights is None else table.weights > 0  # the others may hold an unseen label
    outputs.write_plot(lambda: cf.plots.residuals(found, table.A[counted], _target(table, 0)[counted]))
    return list(found.report()), [fit_data(found)]


def _several(table: "cf.Table", cases: list[_Case], outputs: Outputs, options: dict[str, Any]) -> Result:
    b = _target(table, [each.column for each in cases])
    fits = cf.solve_many({each.label: each.spec for each in cases}, table.A, b, **options)
    outputs.write_coefs("fit", fits.labels, fits)
    outputs.write_plot(fits.plot)
    return fits.report(), [fit_data(each) for each in fits]


def _with_error_bars(table: "cf.Table", cases: list[_Case], outputs: Outputs, options: dict[str, Any]) -> Result:
    report: list[str | Grid] = []
    facts, rows, keys = [], [], ["coef", "standard_error", "lower", "upper", "chosen", "lost"]
    for case in cases:
        with naming(f"For {case.label}"):
            found = cf.bootstrap(case.spec, table.A, _target(table, case.column), **options)
        names = [*table.names, "(intercept)"] if case.spec.intercept else table.names
        columns = {key: dict(zip(names, found.table[key].tolist(), strict=False)) for key in keys}
        rows += [[case.label, name, *(columns[key][name] for key in keys)] for name in names]
        own = {"resamples": options["resamples"]}
        own |= {key: getattr(found, key) for key in ("level", "failed", "no_optimum", "one_class", "caveats")}
        own |= {key: columns[key] for key in keys[1:]}
        facts.append(fit_data(found.fit) | {"bootstrap": own})
        if len(cases) > 1:
            report += ["", case.label] if report else [case.label]
        report += found.report()
    outputs.write_fit(found.fit, table)
    outputs.write_table(["fit", "column", "coefficient", *keys[1:]], rows)
    outputs.write_plot(found.plot)
    return report, facts
