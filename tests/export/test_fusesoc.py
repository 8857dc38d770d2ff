import subprocess
import sys
from pathlib import Path

import pytest

from casper_hw.export.files import files
from casper_hw.options import CoreOptions
from casper_hw.verify.tools import ICARUS, VERILATOR, environment, require
from tests.networks import random_model
from tests.verify.bundles import edit, write_bundle


def bundle(folder, **core):
    model = random_model(2, connections="weights", core=CoreOptions(name="gauge", **core))
    write_bundle(model, folder / "bundle")
    (folder / "bundle/gauge.core").write_text(files(model)["gauge.core"])


def fusesoc(folder, target, tool):
    variables = environment(require(tool)) | {"XDG_CACHE_HOME": str(folder / "cache")}
    programs = Path(sys.executable).parent
    variables["PATH"] = f"{programs}:{variables['PATH']}"
    command = [programs / "fusesoc", "--cores-root", "bundle", "run", "--target", target, "gauge"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_the_sim_target_runs_the_bench_and_can_fail(tmp_path):
    bundle(tmp_path, bus="axis")
    run = fusesoc(tmp_path, "sim", ICARUS)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "PASSED" in run.stdout

    edit(tmp_path / "bundle/rtl/gauge.v", r"assign m_axis_tlast = .*;", "assign m_axis_tlast = 1;")
    run = fusesoc(tmp_path, "sim", ICARUS)
    assert run.returncode != 0
    assert "FAILED" in run.stdout


@pytest.mark.parametrize(
    "core",
    [
        {"bus": "axis", "loadable": "weights", "reset": "async-low"},
        {"bus": "axis", "loadable": "weights", "arch": "folded", "lanes": 5},
        {"arch": "folded", "reset": "async"},
    ],
)
def test_the_lint_target_finds_the_core_clean(tmp_path, core):
    bundle(tmp_path, **core)
    run = fusesoc(tmp_path, "lint", VERILATOR)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "-Wall" in next(tmp_path.glob("build/*/lint/*.vc")).read_text()
