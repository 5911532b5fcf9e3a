---
- name: Look at the host
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, network]

- name: Refuse what cannot work
  ansible.builtin.assert:
    that: item.holds
    fail_msg: "{{ item.otherwise }}"
    quiet: true
  loop_control:
    label: "{{ item.subject }}"
  loop:
    - subject: release
      holds: "{{ falsework_archives | length == 1 and ansible_facts.architecture == 'x86_64' }}"
      otherwise: >-
        {{ falsework_folder }} has no release for {{ falsework_platform }} on {{ ansible_facts.architecture }}.
        Run `make dist` on such a system, and name its folder in falsework_dist.
    - subject: interface
      holds: "{{ falsework_provisioning_interface in ansible_facts.interfaces }}"
      otherwise: >-
        falsework_provisioning_interface must be one of {{ ansible_facts.interfaces | sort | join(', ') }}.
    - subject: addresses
      holds: >-
        {{ [falsework_provisioning_address, falsework_agent_address] | select
           is subset(ansible_facts.all_ipv4_addresses) }}
      otherwise: >-
        falsework_provisioning_address and falsework_agent_address must be among the host's
        addresses: {{ ansible_facts.all_ipv4_addresses | join(', ') }}.
    - subject: agents
      holds: "{{ falsework_agent_address != falsework_provisioning_address }}"
      otherwise: Tenants reach the provisioning address, so falsework_agent_address must be another.
    - subject: DHCP
      holds: "{{ 'boot' not in falsework_services or falsework_dhcp != '' }}"
      otherwise: Set falsework_dhcp, such as "10.0.0.0/24 range=10.0.0.50-10.0.0.250".
    - subject: TLS
      holds: "{{ (falsework_tls_certificate == '') == (falsework_tls_key == '') }}"
      otherwise: Set both falsework_tls_certificate and falsework_tls_key, or neither.
    - subject: name
      holds: "{{ falsework_name is match('[A-Za-z0-9.-]{1,253}$') }}"
      otherwise: falsework_name must be a DNS name or an IPv4 address, with no scheme or port.
