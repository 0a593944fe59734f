import shutil
from pathlib import Path

import pytest


@pytest.fixture
def drop_in(kiln, build_folder):
    """Copies plugins of the build into a folder, and gives the flags that name it."""

    def drop(*plugins, folder="dropped"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for plugin in plugins:
            shutil.copy(build_folder / plugin, folder)
        return ["--plugin-dir", folder]

    return drop
