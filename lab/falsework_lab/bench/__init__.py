"""The benchmarks. Each public module of this package is one, and is found by its name.

A module has a docstring and `def measure() -> dict[str, Any]`, which starts and stops whatever it
needs and returns `{"figures": {name: number}, ...}`. Progress goes to standard error.
"""

import importlib
import pkgutil
from typing import Any

from falsework_lab.errors import LabError


def names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def measure(name: str) -> dict[str, Any]:
    if name not in names():
        raise LabError(f"There is no benchmark named {name}. There are {', '.join(names())}.")
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    return {"name": name, **module.measure()}
