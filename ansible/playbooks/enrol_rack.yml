---
# Variables:
#   node_file    a CSV, TSV, YAML or JSON node file
#   commission   true also inspects each node, ERASES ITS DISKS and makes it available
#   commissioning  options of that: confirm, erase, as_is
- name: Enrol a rack from a file
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Record the nodes, and check their BMCs
      falsework.cloud.node_import:
        # Modules would look for a relative path beside the playbook, inside the collection.
        file: "{{ [lookup('ansible.builtin.env', 'PWD'), node_file | expanduser] | path_join }}"
      register: enrolled

    # The first pass starts them all, and the second waits.
    - name: Commission the nodes
      falsework.cloud.node:
        name: "{{ item[1] }}"
        state: available
        commissioning: "{{ commissioning | default(omit) }}"
        wait: "{{ item[0] }}"
      loop: "{{ [false, true] | product(enrolled.rows | map(attribute='name')) | map('list') }}"
      loop_control:
        label: "{{ item[1] }}"
      when: commission | default(false) | bool
