"""Puts pip into an empty virtual environment, for `ansible-test`.

Left alone, that downloads a script for this from a host of its own. This one needs only the
package index that pip is set to.
"""

import subprocess
import sys

pins = [word for word in sys.argv[1:] if "==" in word]
subprocess.run([sys.executable, "-m", "ensurepip"], check=True)
subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *pins], check=True)
