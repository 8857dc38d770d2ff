import numpy as np
import pandas as pd
import pytest

from casper_hw.data.splits import folds
from casper_hw.errors import InputError
from tests.data.samples import assert_same_rows, load, motors, parts, said, write


def inputs_of(rows):
    return {tuple(row) for row in rows.codes}


def test_a_split_repeats_with_its_seed_and_holds_each_row_once(tmp_path):
    dataset = load(tmp_path, motors(1000), seed=3)
    assert_same_rows(load(tmp_path, motors(1000), seed=3), dataset)
    assert inputs_of(load(tmp_path, motors(1000), seed=4).test) != inputs_of(dataset.test)
    assert [len(rows) for rows in parts(dataset)] == pytest.approx([640, 160, 200], abs=2)
    assert len(set.union(*map(inputs_of, parts(dataset)))) == 1000


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_spread_evenly(tmp_path, seed):
    frame = motors(1100).assign(state=["rare"] * 25 + ["usual"] * 1075)
    dataset = load(tmp_path, frame, seed=seed)
    assert [np.sum(rows.targets == 0) for rows in parts(dataset)] == [16, 4, 5]


def test_equal_inputs_stay_on_one_side(tmp_path):
    frame = motors(200)
    dataset = load(tmp_path, pd.concat([frame, frame.head(80), frame.iloc[[0] * 150]]))
    train, validation, test = map(inputs_of, parts(dataset))
    assert not train & validation and not train & test and not validation & test
    assert 45 <= len(dataset.test) <= 65
    for training, held_out in folds(dataset, 4, seed=0):
        assert not inputs_of(training) & inputs_of(held_out)


def test_overlap_with_the_test_file_is_counted(tmp_path):
    test = write(tmp_path, pd.concat([motors().head(7), motors(30, seed=1)]), "test.csv")
    assert "7 of the 37 test rows overlap" in said(load(tmp_path, motors(), test=test))


@pytest.mark.parametrize("seed", range(5))
def test_a_class_of_one_row_stays_in_training(tmp_path, seed):
    frame = motors(40)
    frame.loc[5, "state"] = "single"
    dataset = load(tmp_path, frame, seed=seed)
    for training in [dataset.train, *(pair[0] for pair in folds(dataset, 5, seed))]:
        assert set(training.targets) == {0, 1, 2}


def test_folds_hold_out_each_row_once_and_no_test_row(tmp_path):
    dataset = load(tmp_path, motors(250), targets=("größe",))
    held_out = [pair[1] for pair in folds(dataset, 5, seed=0)]
    assert [len(rows) for rows in held_out] == pytest.approx([40] * 5, abs=3)
    assert set.union(*map(inputs_of, held_out)) == inputs_of(dataset.pooled())
    assert sum(map(len, held_out)) == len(dataset.pooled())


def test_a_truth_table_trains_on_every_input(tmp_path):
    xor = "4 2 1\n-1 -1\n-1\n-1 1\n1\n1 -1\n1\n1 1\n-1\n"
    dataset = load(tmp_path, xor, test=write(tmp_path, xor, "test.data"))
    assert [len(rows) for rows in parts(dataset)] == [4, 4, 4]
    bits = np.random.default_rng(0).integers(0, 2, (400, 4))
    parity = pd.DataFrame(bits, columns=[*"abcd"]).assign(odd=bits.sum(axis=1) % 2)
    assert len(inputs_of(load(tmp_path, parity).train)) == 16


@pytest.mark.parametrize("machines", [3, 5, 12])
@pytest.mark.parametrize("split", ["random", "time"])
def test_a_group_stays_on_one_side_and_is_no_input(tmp_path, machines, split):
    machine = np.sort(np.arange(360) % machines)
    frame = motors(360).assign(speed=machine)
    frame.insert(0, "machine_id", [f"M{number}" for number in machine])
    dataset = load(tmp_path, frame, group="machine_id", split=split)
    seen = [set(rows.codes[:, 1]) for rows in parts(dataset)]
    assert len(dataset.schema.inputs) == 3
    assert all(seen) and sum(map(len, seen)) == machines
    for training, held_out in folds(dataset, 3, seed=0):
        assert not set(training.codes[:, 1]) & set(held_out.codes[:, 1])


def test_too_few_groups_are_refused(tmp_path):
    with pytest.raises(InputError, match="too few groups"):
        load(tmp_path, motors().assign(colour=["a", "b"] * 60), group="colour")


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_time_split_holds_out_the_latest_rows(tmp_path, newest_first):
    frame = motors(100).assign(speed=np.arange(100))
    if newest_first:
        frame = frame.assign(day=pd.date_range("2024-01-01", periods=100))[::-1]
    dataset = load(tmp_path, frame, split="time", keep=("speed",))
    assert np.concatenate([rows.codes[:, 1] for rows in parts(dataset)]).tolist() == [*range(100)]
    assert len(dataset.test) == 20
    pairs = folds(dataset, 4, seed=0)
    assert len(pairs) == 4
    assert all(past.codes[:, 1].max() < future.codes[:, 1].min() for past, future in pairs)


def test_a_time_split_that_hides_a_class_from_training_is_refused(tmp_path):
    with pytest.raises(InputError, match="no training row of the class 'late'"):
        load(tmp_path, motors().assign(state=["early"] * 100 + ["late"] * 20), split="time")
