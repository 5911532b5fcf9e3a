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

    - name: Commission those that are new or have failed
      when: commission | default(false) | bool
      vars:
        falsework_names: >-
          {{ falsework_nodes.resources | selectattr('state', 'in', ['enrolled', 'failed'])
             | map(attribute='name') | intersect(enrolled.rows | map(attribute='name')) }}
      block:
        - name: Look up their states
          falsework.cloud.resource_info:
            type: nodes
          register: falsework_nodes

        - name: Start them all
          falsework.cloud.node:
            name: "{{ item }}"
            state: available
            commissioning: "{{ commissioning | default(omit) }}"
            wait: false
          loop: "{{ falsework_names }}"

        - name: Wait for each
          falsework.cloud.node:
            name: "{{ item }}"
          loop: "{{ falsework_names }}"
