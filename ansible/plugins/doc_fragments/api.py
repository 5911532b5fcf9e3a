from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  api_url:
    description: The API's address. Else E(FALSEWORK_URL), else what C(falsework login) stored.
    type: str
  api_token:
    description: Else E(FALSEWORK_TOKEN), else what C(falsework login) stored for that address.
    type: str
  ca_file:
    description: A private CA's certificates in PEM form. Else E(FALSEWORK_CA_FILE).
    type: path
  project:
    description:
      - The project to work in, by name or id. Else E(FALSEWORK_PROJECT).
      - Without either, a module works in the caller's only project, or else in V(default).
    type: str
requirements:
  - The C(falsework) Python package
"""

    MODULE = """
options: {}
attributes:
  check_mode:
    description: Says what would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows the values before and after. Secrets are left out.
    support: full
"""
