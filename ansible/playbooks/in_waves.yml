---
# A rollout of any action, with your own tasks around each wave. Variables:
#   rollout        options of falsework.cloud.rollout: name, action, image, selection, wave_size, gate...
#   drain_tasks    a task file that runs on each host of a wave before it is restarted
#   health_tasks   one that runs on each after the wave has passed the gate
- name: Plan the waves
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure that the rollout is one for this playbook
      ansible.builtin.assert:
        that: rollout.action == falsework_action
        fail_msg: This playbook's action is {{ falsework_action }}. Use falsework.cloud.in_waves for another.
        quiet: true
      when: rollout.action is defined and falsework_action is defined

    - name: Settle the rollout's options
      ansible.builtin.set_fact:
        falsework_options: "{{ rollout | combine({'action': falsework_verb, 'pause_after': 'wave'}) }}"
      vars:
        falsework_verb: "{{ falsework_action | default(rollout.action) | default('reinstall') }}"
      no_log: true

    - name: Preview the rollout, or find the one that an earlier run began
      falsework.cloud.rollout: "{{ falsework_options }}"  # noqa: args
      check_mode: true
      changed_when: false
      register: falsework_plan

    - name: Show the instances that are left out, and why
      ansible.builtin.debug:
        msg: "{{ falsework_left_out | items2dict(key_name='name', value_name='message') }}"
      vars:
        falsework_left_out: "{{ falsework_plan.targets | selectattr('state', 'eq', 'skipped') }}"
      when: falsework_left_out | length > 0

    - name: Show the NIC that each OS loses
      ansible.builtin.debug:
        msg: "{{ falsework_losers | items2dict(key_name='name', value_name='lost_nic') }}"
      vars:
        falsework_losers: "{{ falsework_plan.targets | selectattr('lost_nic') }}"
      when: falsework_losers | length > 0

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

- name: Go through them, a wave at a time
  hosts: falsework_rollout
  serial: "{{ hostvars.localhost.falsework_plan.remaining_waves | default([]) | map('length') or 1 }}"
  any_errors_fatal: true
  gather_facts: false
  vars:
    # Whatever was previewed is what gets drained, so nothing else may be restarted.
    falsework_turn:
      through_wave: "{{ falsework_target.wave }}"
      expected_targets: "{{ hostvars.localhost.falsework_plan.targets | selectattr('wave') }}"
      wait: true
    falsework_wave: "{{ hostvars.localhost.falsework_options | combine(falsework_turn) }}"
    falsework_folder: "{{ lookup('ansible.builtin.env', 'PWD') }}"
  tasks:
    - name: Make sure that no host is left out
      ansible.builtin.assert:
        that: ansible_play_hosts_all | length == groups.falsework_rollout | length
        fail_msg: Whole waves are restarted, so --limit cannot be used. Narrow the selection.
        quiet: true

    - name: Drain
      ansible.builtin.include_tasks: "{{ [falsework_folder, drain_tasks | expanduser] | path_join }}"
      when: drain_tasks is defined and falsework_target.state == 'waiting'

    - name: Begin the wave, and wait for the gate  # noqa: run-once[task]
      falsework.cloud.rollout: "{{ falsework_wave | combine({'wait_for_conversion': false}) }}"  # noqa: args
      delegate_to: localhost
      become: false
      run_once: true
      register: falsework_outcome

    - name: Check health
      ansible.builtin.include_tasks: "{{ [falsework_folder, health_tasks | expanduser] | path_join }}"
      vars:
        falsework_passed: "{{ falsework_outcome.targets | selectattr('state', 'in', ['converting', 'healthy']) }}"
      when: health_tasks is defined and inventory_hostname in falsework_passed | map(attribute='name')

    # No host stays drained meanwhile: this wave is back at work, and the next is untouched.
    - name: Wait for the canary's disk, or after the last wave for every disk  # noqa: run-once[task]
      falsework.cloud.rollout: "{{ falsework_wave }}"  # noqa: args
      delegate_to: localhost
      become: false
      run_once: true
      when: falsework_wave.action != 'reinstall'
