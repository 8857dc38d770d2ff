"""`casper-hw build` and `casper-hw emit`."""

from typing import Annotated

import typer

from casper_hw.cli.options import CoreChanges, Data, Force, ModelPath, Out
from casper_hw.cli.terminal import show_report, shown_progress
from casper_hw.options import Budget, CoreOptions, DataOptions, TrainOptions


def build(
    source: Data,
    out: Out,
    data: DataOptions,
    train: TrainOptions,
    core: CoreOptions,
    budget: Budget,
    force: Force = False,
) -> None:
    """Train a network, emit its Verilog, simulate it and report."""
    from casper_hw.build import build_from_data

    with shown_progress() as progress:
        report = build_from_data(
            source, out, data, train, core, budget=budget, force=force, progress=progress
        )
    show_report(report, out)


def emit(
    model: ModelPath,
    out: Out,
    changes: CoreChanges,
    budget: Budget,
    verify: Annotated[bool, typer.Option(help="Simulate the new core.")] = True,
    force: Force = False,
) -> None:
    """Make new hardware from a stored model, with no training.

    An option that is not given keeps the value stored in the model.
    """
    from casper_hw.build import build_from_model

    with shown_progress() as progress:
        report = build_from_model(
            model, out, changes, budget=budget, simulate=verify, force=force, progress=progress
        )
    show_report(report, out)
