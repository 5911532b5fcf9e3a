---
# Variables:
#   rollout        options of falsework.cloud.rollout: name, image, selection, wave_size, gate...
#   drain_tasks    a task file that runs on each host of a wave before it is reinstalled
#   health_tasks   one that runs on each after the wave has passed the gate
- name: Plan the waves
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Preview the rollout, or find the one that an earlier run began
      falsework.cloud.rollout: "{{ rollout | combine({'pause_after': 'wave'}) }}"  # noqa: args
      check_mode: true
      changed_when: false
      register: falsework_plan

    - name: Show the waves that remain
      ansible.builtin.debug:
        msg: "{{ falsework_plan.remaining_waves | map('map', attribute='name') | map('list') }}"

    - name: Make a host of each instance
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: falsework_rollout
        ansible_host: "{{ hostvars[item.name].ansible_host | default(item.address or omit) }}"
        falsework_target: "{{ item }}"
      loop: "{{ falsework_plan.remaining_waves | flatten }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false
      when: not ansible_check_mode

- name: Roll the image across them, a wave at a time
  hosts: falsework_rollout
  serial: "{{ hostvars.localhost.falsework_plan.remaining_waves | default([]) | map('length') or 1 }}"
  any_errors_fatal: true
  gather_facts: false
  vars:
    # Whatever was previewed is what gets drained, so nothing else may be reinstalled.
    falsework_wave:
      pause_after: wave
      through_wave: "{{ falsework_target.wave }}"
      expected_targets: "{{ hostvars.localhost.falsework_plan.targets | selectattr('wave') }}"
      wait: true
    falsework_folder: "{{ lookup('ansible.builtin.env', 'PWD') }}"
  tasks:
    - name: Make sure that no host is left out
      ansible.builtin.assert:
        that: ansible_play_hosts_all | length == groups.falsework_rollout | length
        fail_msg: Whole waves are reinstalled, so --limit cannot be used. Narrow the selection.
        quiet: true

    - name: Drain
      ansible.builtin.include_tasks: "{{ [falsework_folder, drain_tasks | expanduser] | path_join }}"
      when: drain_tasks is defined and falsework_target.state == 'waiting'

    - name: Reinstall the wave, and wait for the gate  # noqa: run-once[task]
      falsework.cloud.rollout: "{{ rollout | combine(falsework_wave) }}"  # noqa: args
      delegate_to: localhost
      become: false
      run_once: true
      register: falsework_outcome

    - name: Check health
      ansible.builtin.include_tasks: "{{ [falsework_folder, health_tasks | expanduser] | path_join }}"
      when:
        - health_tasks is defined
        - inventory_hostname in falsework_outcome.targets | selectattr('state', 'eq', 'healthy') | map(attribute='name')
