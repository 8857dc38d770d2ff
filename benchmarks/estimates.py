"""Holds the instant estimate against the synthesis tools.

    ./run python benchmarks/estimates.py out/*/point-*/model.json [--device NAME] [--stages N]

Each model is emitted as a plain pipeline. With --place or --clock-mhz it is also placed and
routed, and the estimated delay is held against the clock period that nextpnr reaches.
"""

import argparse
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from casper_hw import model_file
from casper_hw.netlist.estimate import estimate
from casper_hw.options import CoreOptions
from casper_hw.rtl.verilog import emit
from casper_hw.synth.synthesise import synthesise

CLOSE = 0.15


def measure(model, place):
    core = model.core
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "core.v")
        source.write_text(emit(model)[f"{core.name}.v"])
        return synthesise([source], core.name, core.device, clock_mhz=core.clock_mhz, place=place)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--device", default="xcup")
    parser.add_argument("--stages", type=int)
    parser.add_argument("--clock-mhz", type=float)
    parser.add_argument("--scores", action="store_true")
    parser.add_argument("--place", action="store_true")
    args = parser.parse_args()
    core = CoreOptions(
        device=args.device, stages=args.stages, clock_mhz=args.clock_mhz, scores=args.scores
    )
    errors = {"LUTs": [], "delay": []}
    for path in args.models:
        model = replace(model_file.load(path), core=core)
        start = time.process_time()
        guess = estimate(model)
        spent = time.process_time() - start
        real = measure(model, place=args.place or args.clock_mhz is not None)
        errors["LUTs"].append(guess.luts / max(real.luts, 1) - 1)
        if delay := round(1e6 / real.fmax_mhz) if real.fmax_mhz else real.delay_ps:
            errors["delay"].append(guess.delay_ps / delay - 1)
        print(
            f"{path}: estimated in {spent * 1e3:.0f} ms; LUTs {guess.luts} for {real.luts}, "
            f"flip-flops {guess.flip_flops} for {real.flip_flops}, ps {guess.delay_ps} for {delay}"
            + (f", {real.fmax_mhz} MHz" if real.fmax_mhz else "")
        )
    for name, each in errors.items():
        if each:
            close = sum(abs(error) <= CLOSE for error in each)
            worst = max(each, key=abs)
            print(f"{name}: {close} of {len(each)} within {CLOSE:.0%}, and the worst {worst:+.0%}")


if __name__ == "__main__":
    main()
