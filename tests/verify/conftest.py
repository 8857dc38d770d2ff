import shutil

import pytest

from tests.verify.bundles import small_model, write_bundle


@pytest.fixture(scope="session")
def originals():
    return {}


@pytest.fixture
def make_bundle(originals, tmp_path_factory, tmp_path):
    """A model and a copy of its bundle to spoil, in a folder with a space. Each is emitted once."""

    def make(**options):
        model = small_model(**options)
        if model not in originals:
            originals[model] = write_bundle(model, tmp_path_factory.mktemp("bundle"))
        return model, shutil.copytree(originals[model], tmp_path / "my bundle")

    return make
