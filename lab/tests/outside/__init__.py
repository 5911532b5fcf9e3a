"""Judges the product from outside: by the guest's shell, QEMU's monitor and the raw disk."""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{it.name}" for it in pkgutil.iter_modules(__path__)))
