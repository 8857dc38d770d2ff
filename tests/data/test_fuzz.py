"""Whatever a parser is given, it returns a sound value or raises InputError."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casper_hw.data import ports
from casper_hw.errors import InputError
from tests.data.samples import load, motors, parts

pytestmark = pytest.mark.filterwarnings("error")
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    derandomize=True,
    deadline=None,
    database=None,
)

PATTERNS = [(f"0.{row * 37 % 100} {row % 5}", "1 0" if row % 2 else "0 1") for row in range(16)]
SEEDS = {
    "FANN": "16 2 2\n" + "".join(f"{inputs}\n{outputs}\n" for inputs, outputs in PATTERNS),
    "Proben1": "bool_in=0\nreal_in=2\nbool_out=2\nreal_out=0\n"
    "training_examples=8\nvalidation_examples=4\ntest_examples=4\n"
    + "".join(f"{inputs} {outputs}\n" for inputs, outputs in PATTERNS),
    "CSV": motors(16).to_csv(index=False),
}
PIECES = [*' \t\n\r\0,;"#=-.e09', "", "nan", "inf", "1e308", "1e-320", "9" * 30, "é", "\u2028", "٣"]
EDITS = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 20, 999]), st.sampled_from(PIECES))


@pytest.mark.parametrize("form", SEEDS)
@fuzz
@given(edits=st.lists(EDITS, min_size=1, max_size=5))
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path_factory, form, edits):
    text = SEEDS[form]
    for share, removed, piece in edits:
        place = int(share * len(text))
        text = text[:place] + piece + text[place + removed :]
    with suppress(InputError):
        dataset = load(tmp_path_factory.getbasetemp(), text)
        for rows in parts(dataset):
            assert len(rows) and np.isfinite(rows.targets).all()
            for column, codes in zip(dataset.schema.inputs, rows.codes.T, strict=True):
                assert column.format.low <= codes.min() <= codes.max() <= column.format.high


@fuzz
@given(st.text() | st.from_regex(r"[us]\d{1,2}(:[0-9e./-]{1,8}){0,2}", fullmatch=True))
def test_any_text_is_a_usable_format_or_refused(text):
    with suppress(InputError):
        port = ports.parse_format(text)
        assert ports.parse_format(ports.format_text(port)) == port
        assert ports.encode(np.array([-1e300, 1e300]), port).tolist() == [port.low, port.high]


@fuzz
@given(st.lists(st.floats(-1e90, 1e90), min_size=1, max_size=30))
def test_any_column_gets_a_port_that_carries_its_median(values):
    port = ports.infer_format(np.array(values))
    assert ports.parse_format(ports.format_text(port)) == port
    assert not ports.outside(np.quantile(values, [0.5], method="lower"), port).any()
