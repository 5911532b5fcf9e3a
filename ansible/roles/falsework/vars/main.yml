---
# Ansible would look for a relative path inside the collection.
falsework_here: "{{ lookup('ansible.builtin.env', 'PWD') }}"
falsework_folder: "{{ [falsework_here, falsework_dist | expanduser] | path_join }}"
falsework_platform: "{{ ansible_facts.distribution | lower }}{{ ansible_facts.distribution_major_version }}"
# Each is a checksum, a file's name and a version.
falsework_archives: >-
  {{ lookup('ansible.builtin.file', falsework_folder ~ '/SHA256SUMS', errors='ignore') | default('', true)
     | regex_findall('([0-9a-f]{64})  (falsework-server-([0-9a-z.+]+)-' ~ falsework_platform ~ '-amd64.tar.gz)') }}
falsework_release: /opt/falsework/releases/{{ falsework_archives[0][2] }}-{{ falsework_archives[0][0][:12] }}
falsework_current: /opt/falsework/current

falsework_control: &control
  group: control
  packages:
    - cryptsetup-bin
    - libtss2-esys-3.0.2-0
    - libtss2-fapi1
    - libtss2-mu0
    - libtss2-rc0
    - libtss2-tctildr0
    - postgresql-client
  secrets:
    - agent/AGENT_TOKEN
    - aoe.key
    - control/MASTER_KEY
    - control/SECRET_KEY
    - ironic/IRONIC_SECRET
    - store/STORE_SECRET
falsework_catalog:
  postgres: {packages: [postgresql], secrets: []}
  redis: {packages: [redis-server], secrets: []}
  api: *control
  worker: *control
  serial: *control
  store: {group: store, packages: [qemu-utils], secrets: [store/STORE_SECRET]}
  ironic:
    group: ironic
    packages: [dosfstools, genisoimage, ipmitool, mtools, qemu-utils, socat]
    secrets: [ironic/IRONIC_SECRET]
  boot: {group: boot, packages: [dnsmasq-base, ipxe], secrets: [agent/AGENT_TOKEN]}
  aoe: {group: aoe, packages: [], secrets: [agent/AGENT_TOKEN, aoe.key]}
  views: {group: views, packages: [], secrets: [agent/AGENT_TOKEN]}
falsework_chosen: "{{ falsework_catalog | dict2items | selectattr('key', 'in', falsework_services) }}"
falsework_packages: >-
  {{ ['ca-certificates', 'python3'] + (['nginx', 'openssl'] if 'api' in falsework_services else [])
     + falsework_chosen | map(attribute='value.packages') | flatten | unique }}
falsework_ours: "{{ falsework_chosen | selectattr('value.group', 'defined') }}"
falsework_units: "{{ falsework_ours | map(attribute='key') | map('regex_replace', '^(.+)$', 'falsework@\\1.service') }}"

falsework_boot_url: http://{{ falsework_provisioning_address }}:8080
falsework_store_url: http://{{ falsework_provisioning_address }}:7481
falsework_api_url: http://127.0.0.1:8000
falsework_own_settings:
  control:
    FALSEWORK_DATABASE_URL: postgresql:///falsework?host=/run/postgresql
    FALSEWORK_REDIS_URL: unix:///run/redis/falsework.sock
    FALSEWORK_PUBLIC_URL: https://{{ falsework_name }}
    # No guest trusts a certificate that the host has signed itself.
    FALSEWORK_GUEST_URL: "{{ '' if falsework_tls_certificate else 'http://' ~ falsework_name }}"
    FALSEWORK_AGENT_URL: "{{ 'http://' ~ falsework_agent_address ~ ':8000' if falsework_agent_address else '' }}"
    FALSEWORK_IRONIC_URL: http://{{ falsework_provisioning_address }}:6385
    FALSEWORK_STORE_URL: "{{ falsework_store_url }}"
    FALSEWORK_HOST_PROGRAMS_DIR: "{{ falsework_current }}/bin"
    FALSEWORK_SERVICE_IMAGE_DIR: "{{ falsework_current }}/services"
    FALSEWORK_VMM_FILE: "{{ falsework_current }}/bin/falsework-vmm.efi"
  store:
    FALSEWORK_STORE_DIR: /var/lib/falsework/store
    FALSEWORK_STORE_LISTEN: "{{ falsework_provisioning_address }}:7481"
  ironic:
    FALSEWORK_BOOT_DIR: /var/lib/falsework/boot
    FALSEWORK_BOOT_URL: "{{ falsework_boot_url }}"
    FALSEWORK_IRONIC_DIR: /var/lib/falsework/ironic
    FALSEWORK_IRONIC_LISTEN: "{{ falsework_provisioning_address }}:6385"
    FALSEWORK_RAMDISK_DIR: "{{ falsework_current }}/ramdisk"
  boot:
    FALSEWORK_BOOT_DHCP: "{{ falsework_dhcp }}"
    FALSEWORK_BOOT_DIR: /var/lib/falsework/boot
    FALSEWORK_BOOT_INTERFACE: "{{ falsework_provisioning_interface }}"
    FALSEWORK_BOOT_URL: "{{ falsework_boot_url }}"
    FALSEWORK_URL: "{{ falsework_api_url }}"
    FALSEWORK_VMM_FILE: "{{ falsework_current }}/bin/falsework-vmm.efi"
  aoe:
    FALSEWORK_AOE_INTERFACE: "{{ falsework_provisioning_interface }}"
    FALSEWORK_STORE_URL: "{{ falsework_store_url }}"
    FALSEWORK_URL: "{{ falsework_api_url }}"
  views:
    FALSEWORK_STORE_URL: "{{ falsework_store_url }}"
    FALSEWORK_URL: "{{ falsework_api_url }}"
    FALSEWORK_VIEWS_FOLDER: /var/lib/falsework/views
    FALSEWORK_VIEWS_LISTEN: "{{ falsework_provisioning_address }}:2049,{{ falsework_provisioning_address }}:111"
    FALSEWORK_VIEWS_NAME: "{{ inventory_hostname_short }}"
falsework_environments: "{{ falsework_own_settings | combine(falsework_settings, recursive=true) }}"
falsework_listeners:
  api: "{{ falsework_environments.control.FALSEWORK_API_LISTEN | default('127.0.0.1:8000') }}"
  store: "{{ falsework_environments.store.FALSEWORK_STORE_LISTEN }}"
  ironic: "{{ falsework_environments.ironic.FALSEWORK_IRONIC_LISTEN }}"
  boot: "{{ falsework_environments.boot.FALSEWORK_BOOT_URL | urlsplit('netloc') }}"

# What the services must have been started with. A run that fails leaves the old one, so the next goes on.
falsework_revision: >-
  {{ [falsework_release, falsework_units, falsework_environments] | to_json(sort_keys=true) | hash('sha256') }}
