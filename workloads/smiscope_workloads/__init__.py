# SPDX-License-Identifier: MIT
"""The benchmarks. A module that defines a Workload gives it the module's name in plans."""

import importlib
import inspect
import pkgutil

from smiscope_workloads.base import Workload


def find_workloads() -> dict[str, type[Workload]]:
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        for _, member in inspect.getmembers(module, inspect.isclass):
            ours = member.__module__ == module.__name__
            if ours and issubclass(member, Workload) and not inspect.isabstract(member):
                found[entry.name] = member
    return found


WORKLOADS: dict[str, type[Workload]] = find_workloads()
