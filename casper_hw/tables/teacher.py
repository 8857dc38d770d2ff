"""A large float ensemble, whose answers on many added rows the small network learns from."""

import warnings
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn import ensemble, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.multioutput import MultiOutputRegressor

from casper_hw.arrays import Floats, Integers
from casper_hw.data.dataset import Rows
from casper_hw.data.schema import Schema
from casper_hw.tables.space import Space

PERCEPTRONS = 4
PERCEPTRON_ROW_PASSES = 300_000
BOOSTED_TREES = 600


def opinions(
    space: Space, rows: Rows, asked: Integers, effort: float, seed: int, executor: Executor
) -> Floats:
    """What boosted trees, a forest and perceptrons each answer (3, asked rows, answers).

    The answers are a probability for each class, or values in the units of `rows`.
    """
    members = _members(space.schema, len(rows), min(effort, 1), seed)
    # Boosted trees take longer to bin weighted rows than to fit them, so theirs come binned.
    binned = [member is members[0] for member in members]
    work = partial(_opinion, space, rows, asked)
    boosted, forest, *perceptrons = executor.map(work, members, binned)
    return np.array([boosted, forest, np.mean(perceptrons, axis=0)], dtype=np.float32)


def quick_opinion(space: Space, rows: Rows, asked: Integers, seed: int) -> Floats:
    """What one perceptron answers."""
    *_, perceptron = _members(space.schema, len(rows), 0.5, seed)
    return _opinion(space, rows, asked, perceptron, binned=False)


def wanted(schema: Schema, rows: Rows) -> Floats:
    """The right answers, in the form of an opinion."""
    answers: Floats = np.eye(len(schema.labels))[rows.targets] if schema.labels else rows.targets
    return answers


def trust(held_out: Floats, right: Floats) -> Floats:
    """Each opinion's share in the teacher's answer, by how it bears out on rows it has not seen."""
    shares, _ = nnls(held_out.reshape(len(held_out), -1).T, right.ravel())
    # The fewer rows there are to judge by, the nearer to equal the shares stay.
    shares = shares + 20 / len(right)
    evened: Floats = shares / shares.sum()
    return evened


def _opinion(space: Space, rows: Rows, asked: Integers, member: Any, binned: bool) -> Floats:
    schema, points = space.schema, partial(space.points, binned=binned)
    targets = rows.targets if schema.labels else rows.targets.astype(np.float32)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        member.fit(
            points(rows.codes),
            targets if schema.outputs > 1 else targets.ravel(),
            sample_weight=rows.weights.astype(np.float32),
        )
    if not schema.labels:
        return np.reshape(member.predict(points(asked)), (len(asked), -1))
    answers = np.zeros((len(asked), len(schema.labels)), np.float32)
    answers[:, member.classes_] = member.predict_proba(points(asked))
    return answers


def _members(schema: Schema, rows: int, effort: float, seed: int) -> list[Any]:
    rounds = int(
        np.clip(BOOSTED_TREES * effort / schema.outputs, 20, 250 if schema.labels else 400)
    )
    boosting = {
        "max_iter": rounds,
        "learning_rate": float(np.clip(12 / rounds, 0.05, 0.25)),
        "max_features": 0.6,
        "min_samples_leaf": int(np.clip(rows // 100, 2, 15)),
        "l2_regularization": 1.0,
        "early_stopping": False,
    }
    forest = {
        "n_estimators": 10 + int(20 * effort),
        "max_features": 0.5,
        "min_samples_leaf": 1 + rows // 5000,
    }
    passes = int(np.clip(PERCEPTRON_ROW_PASSES / rows, 5, 400) * effort**0.5) + 1
    perceptron = {
        "hidden_layer_sizes": (96, 96),
        "alpha": 0.01,
        "batch_size": min(rows, 128),
        "learning_rate_init": 0.003,
        "max_iter": passes,
        "n_iter_no_change": passes,
    }
    if schema.labels:
        boosted = ensemble.HistGradientBoostingClassifier(**boosting, random_state=seed)
        trees, net = ensemble.ExtraTreesClassifier, neural_network.MLPClassifier
    else:
        boosted = ensemble.HistGradientBoostingRegressor(**boosting, random_state=seed)
        boosted = MultiOutputRegressor(boosted) if schema.outputs > 1 else boosted
        trees, net = ensemble.ExtraTreesRegressor, neural_network.MLPRegressor
    seeds = range(seed, seed + max(round(PERCEPTRONS * effort), 1))
    return [
        boosted,
        trees(**forest, random_state=seed),
        *(net(**perceptron, random_state=s) for s in seeds),
    ]
