---
galaxy_info:
  author: The Falsework authors
  description: Installs or upgrades Falsework under systemd
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
      versions: [bookworm]
