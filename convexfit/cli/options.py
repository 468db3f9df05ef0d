"""The options that subcommands share, in groups. A group is a dataclass that knows what its options mean."""

import csv
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import convexfit as cf

from ..errors import DataError, SpecError, listing, suggestion

if TYPE_CHECKING:
    from ..files import Table


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show Typer the fields of each dataclass parameter as parameters of the command."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    flat = [p for k in own for p in (inspect.signature(groups[k]).parameters.values() if k in groups else [own[k]])]

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: Any) -> Any:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        return command(**given)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    vars(run)["__signature__"], run.__annotations__ = signature, {each.name: each.annotation for each in flat}
    return run


def split(values: list[str] | None) -> list[str]:
    """The items of an option that may be repeated or hold commas. Double quotes keep a comma in an item."""
    return [item.strip() for row in csv.reader(values or (), skipinitialspace=True) for item in row if item.strip()]


def as_number(text: str, option: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise SpecError(f"{option} takes numbers with commas between them; {text!r} is not a number.") from None


_file = functools.partial(Option, rich_help_panel="Reading the file", show_default=False)
_columns = functools.partial(Option, rich_help_panel="Columns, by name or by position from 0", show_default=False)
_model = functools.partial(Option, rich_help_panel="Model", show_default=False)


@dataclass(frozen=True)
class FileOptions:
    file: Annotated[Path, Argument(metavar="FILE", help="CSV or other text, xlsx, Parquet, npy, npz or mat.")]
    drop_missing: Annotated[bool, _file("--drop-missing", help="Drop the rows with a missing value.")] = False
    missing: Annotated[list[str] | None, _file(help="What marks a missing value, instead of NA and the like.")] = None
    header: Annotated[bool | None, _file("--header/--no-header", help="Whether a row names the columns.")] = None
    delimiter: Annotated[str | None, _file(help="One character, 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, _file(help="The decimal mark: '.' or ','.")] = None
    encoding: Annotated[str | None, _file(help="The text's encoding, such as cp1251.")] = None
    sheet: Annotated[str | None, _file(help="The name of the worksheet.")] = None
    skip: Annotated[int, _file(help="How many lines at the top to pass over.")] = 0

    def keywords(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(FileOptions)[1:]}
        given["missing"] = None if self.missing is None else split(self.missing)
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    target: Annotated[list[str], _columns("--target", "-t", help="The column to predict; `fit` takes several.")]
    features: Annotated[list[str] | None, _columns(help="The columns to predict from; by default the rest.")] = None
    exclude: Annotated[list[str] | None, _columns(help="Columns to leave out.")] = None
    weights: Annotated[str | None, _columns("--weights", "--weight", help="The column of row weights.")] = None
    categorical: Annotated[list[str] | None, _columns(help="Columns of labels, whatever they look like.")] = None

    def read(self, spec: "cf.Spec", may_be_several: bool = False, groups: str | None = None) -> "Table":
        """For a loss that takes labels, b holds them as the file does."""
        try:
            table = self._read(self.target, spec.intercept, may_be_several, groups)
        except DataError as error:  # A comma parts two targets, unless a column has the whole name.
            if not any("," in each and f"no column {each!r}" in str(error) for each in self.target):
                raise
            table = self._read(split(self.target), spec.intercept, may_be_several, groups)
        if spec.loss.takes_labels:
            return table.with_labels()
        if spec.loss.is_loss_only and (classes := table.coding.classes):
            raise DataError(f"The model needs counts, but the target holds {listing(classes)}. Use --model logistic.")
        return table

    def _read(self, targets: list[str], intercept: bool, may_be_several: bool, groups: str | None) -> "Table":
        if len(targets) > 1 and not may_be_several:
            raise SpecError(f"Only `fit` takes several targets; got {listing(targets)}. Run this for each in turn.")
        return cf.read_table(
            self.file,
            targets,
            features=None if self.features is None else split(self.features),
            exclude=split(self.exclude),
            weights=self.weights,
            groups=groups,
            categorical=split(self.categorical),
            intercept=intercept,
            **self.keywords(),
        )


# Each model's own options are the parameters of its function.
MODELS: dict[str, Any] = {
    "l1": lambda: cf.l1_regression(),
    "l2": lambda: cf.l2_regression(),
    "linf": lambda: cf.linf_regression(),
    "ridge": lambda: cf.ridge(),
    "lasso": lambda: cf.lasso(),
    "elastic-net": lambda l1_ratio=0.5: cf.elastic_net(l1_ratio=l1_ratio),
    "quantile": lambda tau=0.5: cf.quantile_regression(tau),
    "huber": lambda delta=1.0: cf.Spec(cf.Huber(delta)),
    "logistic": lambda: cf.Spec(cf.Logistic()),
    "hinge": lambda: cf.Spec(cf.Hinge()),
    "poisson": lambda: cf.Spec(cf.Poisson()),
}
PENALTIES = ("ridge", "lasso", "elastic-net")  # the models that lend their penalty to another


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, _model("--model", "-m", help=f"{', '.join(MODELS)}. By default l2.")] = None
    penalty: Annotated[str | None, _model(help=f"Add a penalty to the model: {', '.join(PENALTIES)}.")] = None
    spec: Annotated[Path | None, _model(help="A TOML or JSON spec file, instead of --model.")] = None
    lam: Annotated[float | None, _model(help="The penalty's factor λ; by default 1, or the spec file's.")] = None
    l1_ratio: Annotated[float | None, _model(help="The elastic net's share of L1; by default 0.5.")] = None
    tau: Annotated[list[str] | None, _model(help="The quantile; by default 0.5. `fit` takes several.")] = None
    delta: Annotated[float | None, _model(help="Where Huber's loss turns linear; by default 1.")] = None
    no_intercept: Annotated[bool, _model("--no-intercept", help="Fit no intercept.")] = False
    standardize: Annotated[bool, _model("--standardize", help="Penalise as if columns had variance 1.")] = False
    nonneg: Annotated[bool, _model("--nonneg", help="Hold the numeric columns' coefficients at 0 or above.")] = False

    def resolve(self) -> "cf.Spec":
        specs = self.resolve_each()
        if len(specs) > 1:
            raise SpecError(f"Only `fit` takes several quantiles; got {listing(specs)}. Run this for each in turn.")
        return specs.popitem()[1]

    def resolve_each(self) -> dict[float | None, "cf.Spec"]:
        """The spec that the options describe, for each value of --tau."""
        taus = [None] if self.tau is None else [as_number(each, "--tau") for each in split(self.tau) or [""]]
        return {tau: self._resolved({"l1_ratio": self.l1_ratio, "tau": tau, "delta": self.delta}) for tau in taus}

    def _resolved(self, options: dict[str, float | None]) -> "cf.Spec":
        """An option that would have no effect is an error."""
        given = {name: value for name, value in options.items() if value is not None}
        if self.spec is not None:
            if self.model is not None or self.penalty is not None or given:
                raise SpecError(
                    "--spec holds the whole model. Leave out --model, --penalty, --l1-ratio, --tau and --delta."
                )
            spec = cf.load_spec(self.spec, intercept=True)
        else:
            spec = dataclasses.replace(self._preset(given), intercept=True)
        if spec.penalty is None and (self.lam is not None or self.standardize):
            raise SpecError(
                f"{'--standardize' if self.lam is None else '--lam'} acts on a penalty, and '{spec}' has none. "
                f"Leave it out, or {self._way_to_a_penalty()}."
            )
        return dataclasses.replace(
            spec,
            lam=spec.lam if self.lam is None else self.lam,
            intercept=spec.intercept and not self.no_intercept,
            standardize=spec.standardize or self.standardize,
        )

    def with_signs(self, spec: "cf.Spec", table: "Table") -> "cf.Spec":
        """With the bounds of --nonneg. A label's sign would depend on which label is the baseline, so it stays free."""
        if not self.nonneg:
            return spec
        texts = table.coding.categories
        numeric = [name for name in table.coding.features if name not in texts]
        if not numeric:
            raise SpecError(f"--nonneg acts on columns of numbers; got only labels, in {listing(texts)}. Leave it out.")
        signs = cf.Bounds(lower=0, on=numeric if texts else None)
        return spec if signs in spec.constraints else dataclasses.replace(spec, constraints=[*spec.constraints, signs])

    def resolve_for_tuning(self, may_be_baseline: bool = False) -> "cf.Spec":
        spec = self.resolve()
        if spec.penalty is None and not may_be_baseline:
            raise SpecError(f"This command varies λ, and '{spec}' has no penalty; {self._way_to_a_penalty()}.")
        if self.lam is not None:
            raise SpecError("This command varies λ, so --lam has no effect. List values with --lams, or leave it out.")
        return spec

    def _way_to_a_penalty(self) -> str:
        if self.spec is not None:
            return "give the spec file one"
        return "add --penalty ridge or --penalty lasso" if self.model else "use --model ridge or --model lasso"

    def _preset(self, given: dict[str, float]) -> "cf.Spec":
        names = [_chosen(self.model or "l2", "model", MODELS)]
        names += [] if self.penalty is None else [_chosen(self.penalty, "penalty", PENALTIES)]
        takes = {name: inspect.signature(MODELS[name]).parameters.keys() for name in names}
        if unused := given.keys() - set().union(*takes.values()):
            raise SpecError(f"--{min(unused).replace('_', '-')} does not apply to --model {names[0]}. Leave it out.")
        spec, *lenders = (MODELS[name](**{key: given[key] for key in given.keys() & takes[name]}) for name in names)
        if lenders and spec.penalty is not None:
            raise SpecError(f"--model {names[0]} has a penalty already. Leave out --penalty {self.penalty}.")
        return dataclasses.replace(spec, penalty=lenders[0].penalty) if lenders else spec


def _chosen(word: str, what: str, choices: Collection[str]) -> str:
    if (name := word.lower().replace("_", "-")) not in choices:
        raise SpecError(f"There is no {what} {word!r}. {suggestion(name, choices)}")
    return name


Tol = Annotated[float, Option(help="The relative gap within which an answer is optimal.")]


@dataclass(frozen=True)
class SolverOptions:
    solver: Annotated[str, Option(help="auto, or a back end such as SCS, ECOS, OSQP, Clarabel or HiGHS.")] = "auto"
    tol: Tol = 1e-8
    time_limit: Annotated[float | None, Option(help="Seconds after which to give up.")] = None


Lams = Annotated[list[str] | None, Option(help="Values of λ with commas between them; by default a grid.")]
Json = Annotated[bool, Option("--json", help="Print strict JSON and nothing else.")]
Plot = Annotated[Path | None, Option(help="Write a plot to this PNG, SVG or PDF file.")]
Save = Annotated[Path | None, Option(help="Write the fit to this JSON file, for `convexfit predict`.")]
Output = Annotated[Path | None, Option("--output", "-o", help="Write the full results to this CSV file.")]
