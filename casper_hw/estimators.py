"""scikit-learn estimators whose predictions are the hardware's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from casper_hw import scoring
from casper_hw.arrays import Floats, Integers
from casper_hw.compatible import check_model
from casper_hw.data.containers import frame_table
from casper_hw.data.dataset import Dataset, Rows
from casper_hw.data.inputs import code_inputs
from casper_hw.data.load import make_dataset
from casper_hw.data.table import Table
from casper_hw.errors import InputError
from casper_hw.fit import fit_model
from casper_hw.model import Model
from casper_hw.options import Budget, CoreOptions, DataOptions, TowerSize, TrainOptions
from casper_hw.progress import Progress

if TYPE_CHECKING:
    from amaranth.lib import wiring

    from casper_hw.bundle.stored import Bundle

Options = TypeVar("Options")
_MAY_BE_ZERO = {"seed", "max_neurons", "max_latency", "stages"}


class _Warnings(Progress):
    def say(self, remark: str) -> None:
        warnings.warn(remark, stacklevel=2)


@dataclass(kw_only=True, repr=False, eq=False)
class _Casper(BaseEstimator):  # type: ignore[misc]
    """Each parameter means what the command line's option of that name does."""

    connections: Literal["weights", "tables"] | None = None
    algorithm: Literal["casper", "cascor"] = "casper"
    tower_size: TowerSize | None = None
    max_neurons: int | None = None
    grow_in: Literal["float", "fixed"] = "float"
    weight_bits: int | None = None
    activation_bits: int | None = None
    tolerance: float | None = None
    effort: float = 1
    max_luts: int | None = None
    max_latency: int | None = None
    min_score: float | None = None
    input_formats: Mapping[str, str] | None = None
    keep: Sequence[str] = ()
    split: Literal["random", "time"] = "random"
    core: Mapping[str, Any] | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn `y` (rows,) from `X` (rows, inputs), which may hold NaN and, as a frame, text.

        Rows with one value in `groups` (rows,) stay on one side of the validation split.
        """
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        inputs = self._inputs(X, reset=True)
        targets = self._learn_targets(y)
        check_consistent_length(inputs, targets, groups)
        extra = (
            [] if groups is None else [pd.Series(pd.factorize(np.asarray(groups))[0], name="group")]
        )
        table = frame_table("X", pd.concat([inputs, targets, *extra], axis=1))
        names, count = table.columns, inputs.shape[1]
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        options = DataOptions(
            targets=tuple(names[count : count + targets.shape[1]]),
            keep=tuple(self.keep if hasattr(self, "feature_names_in_") else names[:count]),
            input_formats=_declarations(self.input_formats),
            group=names[-1] if extra else None,
            split=_checked(DataOptions, split=self.split).split,
            seed=int(seed),
        )
        self.dataset_ = self._make_dataset(table, options)
        jobs = None if self.n_jobs == -1 else self.n_jobs or 1
        train = self._options(TrainOptions, seed=options.seed, jobs=jobs)
        core = _changed(CoreOptions(), self.core or {})
        self.model_ = fit_model(self.dataset_, train, self._options(Budget), core)
        return self

    def verilog(self, **core: Any) -> str:
        """The core's Verilog. `core` changes fields of `CoreOptions`, such as `stages=0`."""
        from casper_hw.rtl.verilog import emit

        return "".join(text for name, text in emit(self._with(core)).items() if name.endswith(".v"))

    def component(self, **core: Any) -> "wiring.Component":
        """The core as an Amaranth component, to place in a design of one's own."""
        from casper_hw.rtl.core import make_core

        return make_core(self._with(core))

    def build(
        self,
        out: str | Path,
        X_test: Any = None,
        y_test: ArrayLike | None = None,
        *,
        force: bool = False,
        **core: Any,
    ) -> "Bundle":
        """Write and simulate a bundle. Its `report` has scores only if test rows are given."""
        from casper_hw.build import build_bundle, refuse_a_constant

        model, dataset = self._with(core), self.dataset_
        budget = self._options(Budget)
        if y_test is None and (budget.min_score, budget.max_error) != (None, None):
            raise InputError(
                "min_score and max_error are confirmed on X_test and y_test: give them"
            )
        if (X_test is None) != (y_test is None):
            raise InputError("X_test and y_test go together")
        if y_test is not None:
            codes, targets = self._codes(X_test), self._coded_targets(y_test)
            check_consistent_length(codes, targets)
            dataset = replace(dataset, test=Rows(codes, targets, np.ones(len(codes))))
        refuse_a_constant(model, dataset)
        return build_bundle(model, dataset, Path(out), budget=budget, force=force)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn_targets(self, y: ArrayLike) -> pd.DataFrame:
        raise NotImplementedError

    def _coded_targets(self, y: ArrayLike) -> NDArray[Any]:
        raise NotImplementedError

    def _make_dataset(self, table: Table, options: DataOptions) -> Dataset:
        raise NotImplementedError

    def _inputs(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X.reset_index(drop=True)
        else:
            rules = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
            frame = pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64, **rules))
        numbered = [f"x{place}" for place in range(frame.shape[1])]
        return frame.set_axis(getattr(self, "feature_names_in_", numbered), axis=1)

    def _codes(self, X: Any) -> Integers:
        check_is_fitted(self)
        table = frame_table("X", self._inputs(X, reset=False))
        coded = code_inputs(table, self.model_.schema, _Warnings(), strict=False)
        if not coded.complete.all():
            raise InputError(
                f"Row {coded.complete.argmin() + 1} of X has NaN in a column that had none in "
                "training, so the core has no code for it"
            )
        return coded.codes

    def _outputs(self, X: Any) -> Floats:
        codes = self._codes(X)
        return self.model_.outputs(codes)

    def _with(self, core: Mapping[str, Any]) -> Model:
        from casper_hw.budgets import within_latency

        check_is_fitted(self)
        model = msgspec.structs.replace(self.model_, core=_changed(self.model_.core, core))
        check_model(model)
        return within_latency(model, self._options(Budget))

    def _options(self, kind: Any, **given: Any) -> Any:
        """The group of options that takes its fields from the parameters of the same names."""
        own = {f.name: getattr(self, f.name, f.default) for f in fields(kind)}
        return _checked(kind, **own | given)


@dataclass(kw_only=True, repr=False, eq=False)
class CasperClassifier(ClassifierMixin, _Casper):  # type: ignore[misc]
    """A tower network that classifies in fixed point.

    `class_weight` is "balanced", or a weight for each label. Fitting sets `classes_`, the
    stored `model_`, and `dataset_`, whose `remarks` say what was inferred.

        classifier = CasperClassifier().fit(X_train, y_train)
        classifier.score(X_test, y_test)
        classifier.build("out/core", X_test, y_test).report.verification.passed
    """

    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """The label (rows,) that the core puts out for each row."""
        winners = scoring.classes(self._outputs(X))
        return self.classes_[winners]

    def decision_function(self, X: Any) -> Floats:
        """The core's scores (rows, classes), or the second's lead (rows,) if there are two."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: Any) -> Floats:
        """The softmax (rows, classes) of the core's scores. The core itself computes none."""
        return scoring.probabilities(self._outputs(X))

    def _learn_targets(self, y: ArrayLike) -> pd.DataFrame:
        labels = check_array(
            column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y"
        )
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]}")
        return pd.DataFrame({_names(y, 1)[0]: numbers})

    def _coded_targets(self, y: ArrayLike) -> NDArray[Any]:
        labels = column_or_1d(y)
        numbers: Integers = pd.Index(self.classes_).get_indexer(labels)
        if (numbers < 0).any():
            raise InputError(f"The class {labels[numbers.argmin()]} was not seen in training")
        return numbers

    def _make_dataset(self, table: Table, options: DataOptions) -> Dataset:
        """The table holds class numbers, so that no label is taken for a missing cell."""
        weights = self.class_weight
        if isinstance(weights, Mapping):
            numbers = self._coded_targets(list(weights))
            request = ",".join(f"{n}={w}" for n, w in zip(numbers, weights.values(), strict=True))
        else:
            request = weights or ""
        options = replace(options, task="classification", class_weight=request)
        dataset = make_dataset(table, options, hold_test=False)
        labels = tuple(map(str, self.classes_))
        return replace(dataset, schema=msgspec.structs.replace(dataset.schema, labels=labels))


@dataclass(kw_only=True, repr=False, eq=False)
class CasperRegressor(RegressorMixin, _Casper):  # type: ignore[misc]
    """A tower network that gives one value or several in fixed point.

    `y` is (rows,) or (rows, outputs). Fitting sets the stored `model_`, and `dataset_`, whose
    `remarks` say what was inferred.

        regressor = CasperRegressor(output_formats={"y": "s16:0.01"}).fit(X, y)
        Path("core.v").write_text(regressor.verilog(name="calibration"))
    """

    output_formats: Mapping[str, str] | None = None
    max_error: float | None = None

    def predict(self, X: Any) -> Floats:
        """The core's answers in the targets' units, shaped as `y` was."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._one_dimensional else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _learn_targets(self, y: ArrayLike) -> pd.DataFrame:
        values = self._coded_targets(y)
        self._one_dimensional = np.asarray(y).ndim == 1
        return pd.DataFrame(values, columns=_names(y, values.shape[1]))

    def _coded_targets(self, y: ArrayLike) -> NDArray[Any]:
        values: Floats = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return values.reshape(len(values), -1)

    def _make_dataset(self, table: Table, options: DataOptions) -> Dataset:
        formats = _declarations(self.output_formats)
        options = replace(options, task="regression", output_formats=formats)
        return make_dataset(table, options, hold_test=False)


def _names(y: ArrayLike, count: int) -> list[str]:
    """The targets' own names, or else y, or y0, y1 and so on."""
    own = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if all(isinstance(name, str) for name in own):
        return own
    return ["y"] if count == 1 else [f"y{place}" for place in range(count)]


def _declarations(formats: Mapping[str, str] | None) -> tuple[str, ...]:
    return tuple(f"{column}={text}" for column, text in (formats or {}).items())


def _changed(core: CoreOptions, changes: Mapping[str, Any]) -> CoreOptions:
    valid = _checked(CoreOptions, **changes)
    return core.changed(**{name: getattr(valid, name) for name in changes})


def _checked(kind: type[Options], /, **values: Any) -> Options:
    """A group of options, whose values are held to their annotations."""
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
    for name, value in plain.items():
        too_small = type(value) in (int, float) and (
            value < 0 or not (value or name in _MAY_BE_ZERO)
        )
        if too_small and name != "min_score":
            raise InputError(f"{name} cannot be {value}")
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"A parameter is not valid: {error}") from None
