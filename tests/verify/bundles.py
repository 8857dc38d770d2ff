"""Small bundles of random models, and faults to plant in them."""

import re

from casper_hw import model_file
from casper_hw.rtl.verilog import emit
from casper_hw.verify.write import write_bench
from tests.networks import random_codes


def write_bundle(model, folder, data_rows=40):
    (folder / "rtl").mkdir(parents=True)
    for name, text in emit(model).items():
        (folder / "rtl" / name).write_text(text)
    (folder / "model.json").write_text(model_file.dumps(model))
    write_bench(model, random_codes(model, data_rows), folder / "sim")
    return folder


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1, f"{pattern} is not in {path.name}"
    path.write_text(text)
