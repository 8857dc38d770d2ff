"""Holds a finished core to its budgets. Area and clock are measured, and never estimated."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from casper_hw.bundle.checks import measure
from casper_hw.model import Model
from casper_hw.options import Budget, CoreOptions
from casper_hw.progress import Progress
from casper_hw.report.facts import metric_name, plural, score_text
from casper_hw.report.report import Report
from casper_hw.rtl.core import timing
from casper_hw.synth import tools
from casper_hw.synth.devices import RECIPES


def require_tools(budget: Budget, core: CoreOptions) -> None:
    """Raise `ToolError` now, and not after training, if a budget could not be confirmed."""
    if budget.max_luts is not None or core.clock_mhz:
        tools.require("yosys")
    if core.clock_mhz:
        tools.require(RECIPES[core.device].placer[0])


def confirmed(report: Report, budget: Budget, folder: Path, progress: Progress) -> Report:
    """The report of the core in `folder`, with any synthesis that a budget needs, and any miss."""
    core = report.core
    if budget.max_luts is not None or core.clock_mhz:
        place = core.clock_mhz is not None
        size = measure(folder, core, core.device, place, tools.DEFAULT_TIMEOUT, progress)
        report = replace(report, synthesis=size)
    return replace(report, missed=tuple(_misses(report, budget)))


def within_latency(model: Model, budget: Budget) -> Model:
    """The model with a shorter pipeline, if its own is too long and no clock has set it."""
    limit = budget.max_latency
    if limit is None or model.core.clock_mhz or timing(model).latency_cycles <= limit:
        return model
    return _with_latency(model, limit)


def with_latency_of(earlier: Model, model: Model) -> Model:
    """New weights make new adder trees, which must not change the pipeline's depth."""
    latency = timing(earlier).latency_cycles
    return model if timing(model).latency_cycles == latency else _with_latency(model, latency)


def _with_latency(model: Model, latency: int) -> Model:
    """As near as a pipeline's depth can bring it. A bus adds cycles of its own."""
    core = model.core
    if core.arch != "pipeline":
        return model

    def staged(stages: int) -> Model:
        return replace(model, core=replace(core, stages=stages))

    if core.bus == "plain" and not core.loadable:
        return staged(latency)
    return staged(max(latency - (timing(staged(1)).latency_cycles - 1), 1))


def _misses(report: Report, budget: Budget) -> Iterator[str]:
    latency, size = report.timing.latency_cycles, report.synthesis
    if budget.max_latency is not None and latency > budget.max_latency:
        yield f"The latency is {plural(latency, 'cycle')}, over --max-latency {budget.max_latency}"
    if size and budget.max_luts is not None and (size.luts or 0) > budget.max_luts:
        yield f"On {size.device} it needs {size.luts} LUTs, over --max-luts {budget.max_luts}"
    clock = report.core.clock_mhz
    if size and clock and (size.fmax_mhz or 0) < clock:
        yield f"On {size.device} it runs at {size.fmax_mhz} MHz, under --clock-mhz {clock:g}"
    scores = report.scores
    if scores and budget.min_score is not None and scores.fixed < budget.min_score:
        yield (
            f"The held-out {metric_name(scores)} is {score_text(scores.fixed)}, "
            f"under --min-score {budget.min_score:g}"
        )
    for errors in scores.errors if scores else ():
        if budget.max_error is not None and errors.worst_share_of_range > budget.max_error:
            yield (
                f"The worst held-out error of {errors.column!r} is "
                f"{errors.worst_share_of_range:.4%} of its range, "
                f"over --max-error {100 * budget.max_error:g}%"
            )
