# SPDX-License-Identifier: MIT
"""Finds the topics in `sections/`."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from smiscope_analysis import sections


@cache
def _topics() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules(sections.__path__)]
    modules = {name: import_module(f"{sections.__name__}.{name}") for name in names}
    return dict(sorted(modules.items(), key=lambda item: (item[1].ORDER, item[0])))


def hooks(name: str) -> dict[str, Callable[..., Any]]:
    """The function called `name` of each topic that has one, in the page's order."""
    return {topic: getattr(m, name) for topic, m in _topics().items() if hasattr(m, name)}
