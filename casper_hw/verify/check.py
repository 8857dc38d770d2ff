"""Judges the Verilog that is now in a bundle."""

from pathlib import Path

import msgspec

from casper_hw.errors import InputError
from casper_hw.model import Model
from casper_hw.progress import SILENT, Progress
from casper_hw.verify.result import Gap, Verification, VerifyOptions
from casper_hw.verify.seal import changes
from casper_hw.verify.simulation import run_bench

BENCH_ONLY = VerifyOptions()


def verify(
    bundle_dir: Path, model: Model, options: VerifyOptions = BENCH_ONLY, progress: Progress = SILENT
) -> Verification:
    """A core that fails is returned as such. A missing tool raises `ToolError`."""
    sim_dir, rtl_dir = bundle_dir / "sim", bundle_dir / "rtl"
    if not sim_dir.is_dir() or not any(rtl_dir.glob("*.v")):
        raise InputError(f"{bundle_dir} has no sim/ or no rtl/*.v, so it is not a whole bundle.")
    simulator = options.simulator or "icarus"
    outcome = run_bench(sim_dir, rtl_dir, simulator, options, progress)
    failures = outcome.failures + changes(model, sim_dir)
    return Verification(
        passed=not failures,
        vectors=outcome.vectors,
        mismatches=outcome.mismatches,
        simulator=simulator,
        latency_cycles=outcome.latency_cycles,
        initiation_interval=outcome.initiation_interval,
        float_gap=msgspec.convert(outcome.float_gap, Gap | None),
        tolerance=model.tolerance,
        failures=tuple(failures),
    )
