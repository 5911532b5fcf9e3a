---
# in_waves.yml lists the variables.
- name: Roll an image across a fleet
  ansible.builtin.import_playbook: in_waves.yml
  vars:
    falsework_action: reinstall
