---
- name: Make the folder of settings
  ansible.builtin.file:
    path: /etc/falsework/tls
    state: directory
    mode: "0755"

- name: Write each group's variables
  ansible.builtin.template:
    src: settings.env.j2
    dest: /etc/falsework/{{ item }}.env
    mode: "0600"
  loop: "{{ falsework_ours | map(attribute='value.group') | unique }}"
  # They may hold secrets.
  diff: false
  register: falsework_written

- name: Hand over the secrets of an installation
  when: falsework_secrets_from != ''
  ansible.builtin.copy:
    src: "{{ [falsework_here, falsework_secrets_from | expanduser, item] | path_join }}"
    dest: "{{ ['/etc/falsework/secrets', item | dirname, ''] | path_join }}"
    force: false
    mode: "0600"
    directory_mode: "0700"
  loop: "{{ falsework_chosen | map(attribute='value.secrets') | flatten | unique }}"
  diff: false

- name: Say which services run here
  ansible.builtin.template:
    src: falsework.target.j2
    dest: /etc/systemd/system/falsework.target
    mode: "0644"
