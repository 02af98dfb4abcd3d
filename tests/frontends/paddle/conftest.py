import zipfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of programs that Paddle 3.3.1 saved, each with Paddle's results. See `record.py`."""
    folder = tmp_path_factory.mktemp("paddle")
    zipfile.ZipFile(Path(__file__).parents[2] / "data" / "paddle" / "programs.zip").extractall(folder)
    return folder
