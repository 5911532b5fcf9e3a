import json
import sys

import django

django.setup()

from falsework_lab.bench._scale import ironic  # noqa: E402

print(json.dumps(getattr(ironic, sys.argv[1])(*map(json.loads, sys.argv[2:]))))
