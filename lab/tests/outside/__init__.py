"""Judges the product from outside: by the guest's shell, QEMU's monitor and the raw disk."""

import pytest

pytest.register_assert_rewrite("outside.disks", "outside.server", "outside.site", "outside.tiny")
