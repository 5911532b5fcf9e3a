---
argument_specs:
  main:
    short_description: Installs or upgrades Falsework under systemd
    description: The host is Falsework's own. The role configures its PostgreSQL, Redis and nginx.
    options:
      falsework_dist:
        description: The folder that C(make dist) has filled, on the machine that runs Ansible.
        type: str
        default: dist
      falsework_provisioning_interface:
        description: The host's interface on the nodes' provisioning network.
        type: str
        required: true
      falsework_provisioning_address:
        description: The IPv4 address that the host already has there.
        type: str
        required: true
      falsework_dhcp:
        description: >-
          Who gives nodes their addresses, as C(CIDR range=FIRST-LAST), C(CIDR proxy) or
          C(CIDR external). The boot service needs it.
        type: str
      falsework_name:
        description: The DNS name or IPv4 address by which users reach the API. By default the inventory's.
        type: str
      falsework_tls_certificate:
        description: A PEM file with the certificate and its chain. Without one, the host signs its own.
        type: str
      falsework_tls_key:
        description: The PEM file with that certificate's key. It may be encrypted by Ansible Vault.
        type: str
      falsework_agent_address:
        description: >-
          An IPv4 address of the host that tenants cannot reach. The agents' API and the metrics are
          served there, by plain HTTP on port 8000, for VM hosts, further racks and Prometheus.
        type: str
      falsework_services:
        description: What runs on this host. By default all of it.
        type: list
        elements: str
        choices: [postgres, redis, api, worker, serial, store, ironic, boot, aoe, views]
      falsework_settings:
        description: Variables for each group of programs, over the role's own.
        type: dict
        options:
          control: {type: dict, description: "For api, worker, serial and falsework-manage."}
          store: {type: dict, description: For the image store.}
          ironic: {type: dict, description: For Ironic.}
          boot: {type: dict, description: For the boot service.}
          aoe: {type: dict, description: For the AoE server.}
          views: {type: dict, description: For the host manager.}
      falsework_secrets_from:
        description: >-
          A copy of an installation's C(/etc/falsework/secrets), for a further host or a restore. The
          host gets only what its services need, and no secret that it has is replaced.
        type: str
      falsework_start_timeout:
        description: How many seconds a service may take to start.
        type: int
        default: 300
