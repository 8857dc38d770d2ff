"""Times the Verilog of a weight network with a given number of adders.

./run python benchmarks/emit.py [--adders 5000] [--stages N] [--clock-mhz N]
"""

import argparse
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from casper_hw.netlist.build import build_netlist
from casper_hw.netlist.graph import Add
from casper_hw.options import CoreOptions
from casper_hw.rtl.verilog import emit
from tests.networks import random_model

PORTS, TOWER_SIZE = 32, 5


def adders(model):
    return sum(isinstance(node.operation, Add) for node in build_netlist(model).graph.nodes)


def model_with(least_adders, core):
    towers = 1
    while True:
        model = random_model(
            0, connections="weights", ports=PORTS, towers=[TOWER_SIZE] * towers, core=core
        )
        if (found := adders(model)) >= least_adders:
            return model, found
        towers = max(towers * least_adders // found, towers + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adders", type=int, default=5000)
    parser.add_argument("--stages", type=int)
    parser.add_argument("--clock-mhz", type=float)
    args = parser.parse_args()
    core = CoreOptions().changed(stages=args.stages, clock_mhz=args.clock_mhz)
    model, count = model_with(args.adders, core)
    build_netlist.cache_clear()
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    size = sum(map(len, emit(model).values()))
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(
        f"{count} adders in {build_netlist(model).latency} stages, "
        f"{size / 1e6:.1f} MB: {wall:.1f} s, of which {cpu:.1f} s on the CPU"
    )


if __name__ == "__main__":
    main()
