---
# Installs or upgrades. `ansible-doc --type role falsework.cloud.falsework` lists the variables.
- name: Install Falsework
  hosts: falsework
  become: true
  gather_facts: false
  # In the inventory's order, and no further than the first failure.
  serial: 1
  force_handlers: true
  roles: [falsework.cloud.falsework]
