import shutil

import pytest


@pytest.fixture
def state(request, tmp_path):
    """A copy of the module's `STORED`, with new file times so that retention takes nothing in an old checkout."""
    return shutil.copytree(request.module.STORED, tmp_path / "state", copy_function=shutil.copy)
