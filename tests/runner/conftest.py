# SPDX-License-Identifier: MIT
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder]
    subprocess.run(build, cwd=pytestconfig.rootpath, check=True)
    (built,) = folder.glob("*.whl")
    return built
