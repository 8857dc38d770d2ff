import re
import subprocess
import sys
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from amaranth.sim import Simulator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from casper_hw import CasperClassifier, CasperRegressor
from casper_hw.errors import CheckFailed, InputError
from tests.data.samples import motors

QUICK = {"connections": "weights", "max_neurons": 2}


@pytest.fixture(scope="module")
def fitted():
    frame = motors(300)
    frame.loc[:4, "speed"] = np.nan
    return CasperClassifier(**QUICK).fit(frame.drop(columns="state"), frame.state)


@pytest.mark.parametrize("estimator", [CasperClassifier(), CasperRegressor()])
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_a_frame_gives_names_categories_and_labels(fitted):
    schema, new = fitted.model_.schema, motors(seed=1)
    assert [column.name for column in schema.inputs] == ["größe", "speed", "colour"]
    assert (schema.class_column, schema.labels) == ("state", ("Störung", "ok"))
    assert fitted.score(new.drop(columns="state"), new.state) > 0.93


def test_predict_tells_of_cells_that_the_ports_cannot_carry(fitted):
    row = motors(1).drop(columns="state")
    with pytest.warns(UserWarning, match="1 value lay outside"):
        fitted.predict(row.assign(speed=5000))
    with pytest.raises(InputError, match="'pink' is a category"):
        fitted.predict(row.assign(colour="pink"))
    with pytest.raises(InputError, match="Row 1 of X has NaN"):
        fitted.predict(row.assign(größe=np.nan))


def test_predict_gives_the_components_answers():
    random = np.random.default_rng(0)
    codes = random.integers(0, 256, (200, 2))
    regressor = CasperRegressor(output_formats={"y": "s12:1/4"}, **QUICK)
    regressor.fit(codes, np.hypot(*codes.T))
    core, answers = regressor.component(stages=0), []

    async def drive(context):
        for first, second in codes[:20].tolist():
            context.set(core.in_x0, first)
            context.set(core.in_x1, second)
            answers.append(context.get(core.out_y) / 4)

    simulator = Simulator(core)
    simulator.add_testbench(drive)
    simulator.run()
    assert answers == regressor.predict(codes[:20]).tolist()


def test_a_grid_search_over_a_pipeline():
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 2))
    pipeline = make_pipeline(StandardScaler(), CasperClassifier(**QUICK))
    search = GridSearchCV(pipeline, {"casperclassifier__max_neurons": [0, 4]}, cv=2)
    search.fit(points, np.hypot(*points.T) < 1.2)
    assert search.best_params_ == {"casperclassifier__max_neurons": 4}


def test_groups_and_class_weights_reach_the_data_set():
    group = np.arange(100) // 10
    inputs = np.column_stack([group, np.arange(100) % 7])
    labels = np.where(inputs[:, 1] > 3, "NA", "?")
    classifier = CasperClassifier(class_weight={"NA": 3}, **QUICK).fit(inputs, labels, groups=group)
    train, validation = classifier.dataset_.train, classifier.dataset_.validation
    assert not set(train.codes[:, 0]) & set(validation.codes[:, 0])
    assert train.weights[train.targets == 1][0] == pytest.approx(3 * train.weights.min())
    assert classifier.model_.schema.labels == ("?", "NA")


def test_an_id_in_a_frame_is_refused_until_kept():
    frame = pd.DataFrame({"row": np.arange(40), "size": motors(40)["größe"]})
    with pytest.raises(InputError, match="looks like an id"):
        CasperClassifier(**QUICK).fit(frame, frame.row > 20)
    assert CasperClassifier(keep=["row"], **QUICK).fit(frame, frame.row > 20).n_features_in_ == 2


@pytest.mark.parametrize(
    "parameters",
    [{"connections": "table"}, {"tower_size": 0}, {"split": "later"}, {"core": {"stage": 1}}],
)
def test_a_bad_parameter_is_refused_by_name(parameters):
    with pytest.raises(InputError, match=r"connections|tower_size|split|stage"):
        CasperRegressor(**parameters).fit(np.eye(12), np.arange(12))


def test_with_no_test_rows_a_bundle_claims_no_score(fitted, tmp_path):
    report = fitted.build(tmp_path / "core").report
    assert report.verification.passed and report.scores is None
    with pytest.raises(InputError, match="confirmed on X_test"):
        copy(fitted).set_params(min_score=0.9).build(tmp_path / "core")


def test_a_core_that_has_learnt_nothing_is_not_built(tmp_path):
    noise = np.random.default_rng(0).random((600, 3))
    regressor = CasperRegressor(**QUICK).fit(noise[:, :2], noise[:, 2])
    with pytest.raises(CheckFailed, match="no better than a constant"):
        regressor.build(tmp_path / "core")
    assert list(tmp_path.iterdir()) == []


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert "module iris" in (tmp_path / "iris.v").read_text()
    assert names["report"].verification.passed
    assert names["report"].scores.fixed == pytest.approx(
        names["classifier"].score(names["X_test"], names["y_test"])
    )
    assert names["report"].scores.fixed > 0.85


def test_importing_the_package_loads_no_estimator():
    code = "import sys, casper_hw; sys.exit('sklearn' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
