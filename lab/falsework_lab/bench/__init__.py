"""The benchmarks. Each public module of this package is one, and is found by its name.

A module has a docstring and `def measure() -> dict[str, Any]`, which starts and stops whatever it
needs and returns `{"figures": {name: number}, ...}`. Progress goes to standard error. The
function's parameters, if it has any, are sizes: positive whole numbers with defaults.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Sequence
from typing import Any

from falsework_lab.errors import LabError


def names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def measure(name: str, sizes: Sequence[str] = ()) -> dict[str, Any]:
    if name not in names():
        raise LabError(f"There is no benchmark named {name}. There are {', '.join(names())}.")
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    parameters = inspect.signature(module.measure).parameters.values()
    chosen = {parameter.name: parameter.default for parameter in parameters}
    for size in sizes:
        key, _, value = size.partition("=")
        if key not in chosen:
            raise LabError(f"{name} has no size named {key}. It has {', '.join(chosen) or 'none'}.")
        if not (value.isdecimal() and int(value)):
            raise LabError(f"{size} is not a size. Write {key}={chosen[key]}, for example.")
        chosen[key] = int(value)
    return {"name": name, "sizes": chosen, **module.measure(**chosen)}
