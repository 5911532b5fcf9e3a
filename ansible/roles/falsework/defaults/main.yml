---
# meta/argument_specs.yml describes each.
falsework_dist: dist
falsework_name: "{{ inventory_hostname }}"
falsework_dhcp: ""
falsework_tls_certificate: ""
falsework_tls_key: ""
falsework_agent_address: ""
falsework_services: [postgres, redis, api, worker, serial, store, ironic, boot, aoe, views]
falsework_settings: {}
falsework_secrets_from: ""
falsework_start_timeout: 300
