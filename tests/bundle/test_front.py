"""Replacing a front of bundles loses nothing."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from casper_hw.bundle import folder
from casper_hw.bundle.front import SUMMARY, commit_front
from tests.bundle.test_folder import held, killed_at


def front(word, points):
    names = [SUMMARY, "front.png", *(f"point-0{point}/report.json" for point in points)]
    return dict.fromkeys(names, word)


OLD, NEW = front("old", [1, 2]), front("new", [1])


def publish(out, files):
    with folder.work_folder(out) as new:
        folder.write_files(new, files)
        commit_front(new, out, force=True)


@pytest.mark.parametrize("notes", [{}, {"notes.txt": "mine"}], ids=["swapped", "moved in"])
def test_a_kill_leaves_no_mixture_with_a_summary(tmp_path, notes):
    for steps in itertools.count(step=3):
        out = tmp_path / str(steps) / "front"
        publish(out, OLD)
        folder.write_files(out, notes)
        killed = killed_at(steps, publish, out, NEW)
        is_swapped = sys.platform == "linux" and not notes
        assert held(out) in (OLD | notes, NEW | notes) or not (is_swapped or SUMMARY in held(out))
        publish(out, NEW)
        assert held(out) == NEW | notes
        if not killed:
            break


def test_fronts_at_once_leave_the_whole_of_one(tmp_path):
    versions = [front(str(number), range(1, 2 + number % 3)) for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, itertools.repeat(tmp_path / "out"), versions))
    assert held(tmp_path / "out") in versions
