---
# in_waves.yml lists the variables. The control plane must not run on a node that it encrypts.
- name: Encrypt a fleet in place
  ansible.builtin.import_playbook: in_waves.yml
  vars:
    falsework_action: encrypt
