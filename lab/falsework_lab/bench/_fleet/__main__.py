import importlib
import sys

import django

django.setup()
importlib.import_module(f"{__package__}.rows").grow_to(int(sys.argv[1]))
