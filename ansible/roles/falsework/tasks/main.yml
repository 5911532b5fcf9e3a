---
- name: Check the host and the variables
  ansible.builtin.import_tasks: check.yml

- name: Install Debian's packages
  ansible.builtin.apt:
    name: "{{ falsework_packages }}"
    install_recommends: false
    cache_valid_time: 3600

- name: Set PostgreSQL and Redis up
  ansible.builtin.import_tasks: databases.yml

- name: Unpack the release
  ansible.builtin.import_tasks: release.yml

- name: Write the settings
  ansible.builtin.import_tasks: settings.yml

- name: Put TLS before the API
  ansible.builtin.import_tasks: proxy.yml
  when: "'api' in falsework_services"

- name: Restart what has been reconfigured
  ansible.builtin.meta: flush_handlers

- name: Run the services
  ansible.builtin.import_tasks: services.yml
