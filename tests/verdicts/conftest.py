# SPDX-License-Identifier: MIT
import pytest

from support.commands import Commands


@pytest.fixture
def smiscope(tmp_path, monkeypatch):
    return Commands(tmp_path, monkeypatch)


@pytest.fixture
def with_pages(tmp_path, monkeypatch):
    return Commands(tmp_path, monkeypatch, pages=True)
