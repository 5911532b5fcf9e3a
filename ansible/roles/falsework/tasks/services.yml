---
- name: Ask what the services were started with
  ansible.builtin.command: cat /etc/falsework/revision
  register: falsework_running
  check_mode: false
  changed_when: false
  failed_when: false

- name: Restart them on this release and these settings
  when: falsework_revision not in falsework_running.stdout_lines | default([]) or falsework_written is changed
  block:
    - name: Stop the services, and switch to the release
      ansible.builtin.command: "{{ falsework_release }}/libexec/activate"
      changed_when: true

    - name: Migrate the database
      when: "'api' in falsework_services"
      ansible.builtin.command: /usr/local/sbin/falsework-manage migrate
      changed_when: true

    - name: Create the first operator
      when: "'api' in falsework_services"
      ansible.builtin.shell: |
        set -eu
        umask 077
        made=$(/usr/local/sbin/falsework-manage bootstrap --first)
        [ -z "$made" ] || { echo "$made" >/etc/falsework/first-operator.json; echo Created; }
      register: falsework_operator
      changed_when: falsework_operator.stdout == 'Created'

    - name: Start the services
      ansible.builtin.systemd_service:
        name: falsework.target
        enabled: true
        state: restarted

    - name: Wait until they listen
      ansible.builtin.wait_for:
        host: "{{ item.value.rpartition(':')[0] | trim('[]') }}"
        port: "{{ item.value.rpartition(':')[2] }}"
        timeout: "{{ falsework_start_timeout }}"
        msg: "{{ item.key }} has not started. See why with: journalctl --unit falsework@{{ item.key }}"
      loop: "{{ falsework_listeners | dict2items | selectattr('key', 'in', falsework_services) }}"
      when: not ansible_check_mode

    - name: Remember what they were started with
      ansible.builtin.copy:
        content: "{{ falsework_revision }}\n"
        dest: /etc/falsework/revision
        mode: "0600"

- name: Start any that is not running, and see that it stays up
  ansible.builtin.shell: |
    set -eu
    for unit in {{ falsework_units | join(' ') }}; do
      systemctl is-active --quiet "$unit" && continue
      echo "Starting $unit"
      systemctl start "$unit"
      sleep 5
      systemctl is-active --quiet "$unit" || { journalctl --unit "$unit" --lines 10 --output cat >&2; exit 1; }
    done
  register: falsework_started
  changed_when: falsework_started.stdout != ''

- name: Ask the API whether it is ready
  when: "'api' in falsework_services and not ansible_check_mode"
  ansible.builtin.uri:
    url: http://{{ falsework_listeners.api }}/api/v1/ready
    use_proxy: false
    timeout: "{{ falsework_start_timeout }}"
