# SPDX-License-Identifier: MIT
import pytest

from support.driver_logic import Logic


@pytest.fixture(scope="session")
def logic(tmp_path_factory):
    return Logic(tmp_path_factory.mktemp("logic"))
