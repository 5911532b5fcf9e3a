"""Lays out one image, in a process of its own so that fakeroot can give files to root."""

import os
import sys
from pathlib import Path

from falsework_lab.images import RECIPES

name, archive, output = sys.argv[1:]
os.umask(0o022)
RECIPES[name].build(Path(archive), Path(output))
