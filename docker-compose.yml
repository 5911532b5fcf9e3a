# The production stack, on one host. docs/compose.md explains it.
name: falsework

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    options: {max-size: 20m, max-file: "5"}

# DHCP and AoE are spoken on the host's own link, and the other programs talk to those.
x-program: &program
  <<: *service
  network_mode: host
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    secrets: {condition: service_completed_successfully}

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

x-values:
  - &api-url http://${FALSEWORK_API_LISTEN:-127.0.0.1:8000}
  - &boot-url http://${PROVISIONING_ADDRESS:?copy .env.example to .env}:8080
  - &ironic-url http://${PROVISIONING_ADDRESS}:6385
  - &store-url http://${PROVISIONING_ADDRESS}:7481

x-control-image: &control-image
  image: falsework-control
  pull_policy: never

x-control-plane: &control-plane
  <<: [*control-image, *program]
  env_file:
    - {path: .env, required: false}
  environment: &control-environment
    FALSEWORK_DATABASE_URL: postgresql://falsework@/falsework?host=/run/postgresql
    FALSEWORK_REDIS_URL: unix:///run/redis/socket
    FALSEWORK_IRONIC_URL: *ironic-url
    FALSEWORK_STORE_URL: *store-url
  volumes:
    - postgres-socket:/run/postgresql
    - redis-socket:/run/redis
    - agent-token:/secrets/agent:ro
    - control-secrets:/secrets/control:ro
    - ironic-secret:/secrets/ironic:ro
    - store-secret:/secrets/store:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  # PostgreSQL and Redis have no network. Only a container with the socket's volume reaches them.
  postgres:
    <<: *service
    image: postgres:15-bookworm
    command: [postgres, -c, listen_addresses=, -c, max_connections=200]
    network_mode: none
    shm_size: 256m
    environment:
      POSTGRES_USER: falsework
      POSTGRES_HOST_AUTH_METHOD: trust
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      <<: *health
      # At the first start, a server for setting up answers before the real one is process 1.
      test: grep -qx postgres /proc/1/comm && pg_isready --username falsework

  redis:
    <<: *service
    image: redis:7-bookworm
    command:
      [redis-server, --port, "0", --save, "", --unixsocket, /data/socket, --unixsocketperm, "666"]
    network_mode: none
    volumes:
      - redis-socket:/data
    healthcheck:
      <<: *health
      test: redis-cli -s /data/socket ping

  secrets:
    <<: *program
    image: falsework-aoe
    pull_policy: never
    command: [make-secrets]
    restart: "no"
    network_mode: none
    depends_on: {}
    volumes:
      - aoe-key:/var/lib/falsework/aoe
      - agent-token:/secrets/agent
      - control-secrets:/secrets/control
      - ironic-secret:/secrets/ironic
      - store-secret:/secrets/store

  migrate:
    <<: *control-plane
    command: [falsework-manage, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      secrets: {condition: service_completed_successfully}

  # It runs only when asked: docker compose run --rm backup
  backup:
    <<: *control-plane
    command: [falsework-manage, backup, /var/backups/falsework]
    restart: "no"
    profiles: [backup]
    environment:
      <<: *control-environment
      FALSEWORK_IRONIC_DIR: /var/lib/falsework/ironic
    volumes:
      - postgres-socket:/run/postgresql
      - control-secrets:/secrets/control:ro
      - ironic-secret:/secrets/ironic:ro
      - store-secret:/secrets/store:ro
      - ironic:/var/lib/falsework/ironic
      - backups:/var/backups/falsework
    depends_on: {}

  api:
    <<: *control-plane
    build: {context: ., dockerfile: deploy/Dockerfile, target: control}
    command: [falsework-api]
    healthcheck:
      <<: *health
      test: curl -fsS http://${FALSEWORK_API_LISTEN:-127.0.0.1:8000}/api/v1/ready

  worker: &worker
    <<: *control-plane
    command: [falsework-worker]
    environment:
      <<: *control-environment
      FALSEWORK_HEARTBEAT: /tmp/heartbeat
    healthcheck:
      <<: *health
      test: find /tmp/heartbeat -mmin -1 | grep -q .

  serial:
    <<: *worker
    command: [falsework-serial]

  store:
    <<: *program
    image: falsework-store
    pull_policy: never
    build: {context: ., dockerfile: deploy/Dockerfile, target: store}
    command: [falsework-store, serve]
    environment:
      FALSEWORK_STORE_DIR: /var/lib/falsework/store
      # Ironic's agent fetches its image from here.
      FALSEWORK_STORE_LISTEN: ${PROVISIONING_ADDRESS}:7481
      FALSEWORK_STORE_IMPORT_SECONDS:
      FALSEWORK_STORE_MAX_DISK_BYTES:
      FALSEWORK_STORE_RESERVE_BYTES:
      FALSEWORK_STORE_S3_KEY_ID:
      FALSEWORK_STORE_S3_REGION:
      FALSEWORK_STORE_S3_SECRET_KEY:
      FALSEWORK_STORE_S3_URL:
      FALSEWORK_LOG_FORMAT:
    volumes:
      - store:/var/lib/falsework/store
      - store-secret:/secrets/store:ro
    healthcheck:
      <<: *health
      test: curl -fsS http://${PROVISIONING_ADDRESS}:7481/v1/health

  ironic:
    <<: *program
    image: falsework-ironic
    pull_policy: never
    build: {context: ., dockerfile: deploy/Dockerfile, target: ironic}
    command: [falsework-ironic]
    environment:
      FALSEWORK_BOOT_DIR: /var/lib/falsework/boot
      FALSEWORK_BOOT_URL: *boot-url
      FALSEWORK_IRONIC_DIR: /var/lib/falsework/ironic
      # Its agent calls back to here.
      FALSEWORK_IRONIC_LISTEN: ${PROVISIONING_ADDRESS}:6385
      FALSEWORK_RAMDISK_DIR: /usr/share/falsework/ramdisk
      FALSEWORK_BOOT_MEDIA_URL:
      FALSEWORK_IRONIC_BMC_TIMEOUT:
      FALSEWORK_LOG_FORMAT:
    volumes:
      - boot:/var/lib/falsework/boot
      - ironic:/var/lib/falsework/ironic
      - ironic-secret:/secrets/ironic:ro
      - ./build/ramdisk:/usr/share/falsework/ramdisk:ro
    healthcheck:
      <<: *health
      test: curl -fsS http://${PROVISIONING_ADDRESS}:6385/

  boot:
    <<: [*control-image, *program]
    command: [falsework-boot]
    user: root
    cap_add: [NET_ADMIN, NET_BIND_SERVICE, NET_RAW, SETGID, SETUID, KILL]
    environment:
      KEEP_CAPABILITIES: +net_admin,+net_bind_service,+net_raw
      FALSEWORK_BOOT_DHCP: ${FALSEWORK_BOOT_DHCP:?copy .env.example to .env}
      FALSEWORK_BOOT_DIR: /var/lib/falsework/boot
      FALSEWORK_BOOT_INTERFACE: ${PROVISIONING_INTERFACE:?copy .env.example to .env}
      FALSEWORK_BOOT_URL: *boot-url
      FALSEWORK_URL: *api-url
      FALSEWORK_BOOT_LISTEN_ADDRESS:
      FALSEWORK_LOG_FORMAT:
    volumes:
      - boot:/var/lib/falsework/boot
      - agent-token:/secrets/agent:ro
    healthcheck:
      <<: *health
      test: curl -fsS http://${PROVISIONING_ADDRESS}:8080/health

  aoe:
    <<: *program
    image: falsework-aoe
    pull_policy: never
    build: {context: ., dockerfile: deploy/Dockerfile, target: aoe}
    command: [falsework-aoe, agent]
    user: root
    cap_add: [NET_ADMIN, NET_RAW, SETGID, SETUID, KILL]
    environment:
      KEEP_CAPABILITIES: +net_admin,+net_raw
      FALSEWORK_AOE_INTERFACE: ${PROVISIONING_INTERFACE}
      FALSEWORK_STORE_URL: *store-url
      FALSEWORK_URL: *api-url
      FALSEWORK_AOE_CACHE_MIB:
      FALSEWORK_AOE_NO_MULTICAST:
      FALSEWORK_AOE_RACKS:
      FALSEWORK_AOE_THREADS:
      FALSEWORK_LOG_FORMAT:
    volumes:
      - aoe-key:/var/lib/falsework/aoe:ro
      - agent-token:/secrets/agent:ro
    healthcheck:
      <<: *health
      # A socket is bound to AoE's EtherType.
      test: grep -qw 88a2 /proc/net/packet

  views:
    <<: *program
    image: falsework-views
    pull_policy: never
    build: {context: ., dockerfile: deploy/Dockerfile, target: views}
    command: [falsework-views]
    environment:
      FALSEWORK_STORE_URL: *store-url
      FALSEWORK_URL: *api-url
      FALSEWORK_VIEWS_FOLDER: /var/lib/falsework/views
      FALSEWORK_VIEWS_LISTEN: ${FALSEWORK_VIEWS_LISTEN:-${PROVISIONING_ADDRESS}:2049}
      FALSEWORK_VIEWS_NAME: ${FALSEWORK_VIEWS_NAME:-main}
      FALSEWORK_VIEWS_ADDRESS:
      FALSEWORK_VIEWS_CACHE_MIB:
      FALSEWORK_LOG_FORMAT:
    volumes:
      - views:/var/lib/falsework/views
      - agent-token:/secrets/agent:ro
    healthcheck:
      <<: *health
      # It takes a connection at the first of its addresses.
      test:
        - CMD
        - bash
        - -c
        - 'at=$${FALSEWORK_VIEWS_LISTEN%%,*}; host=$${at%:*}; : </dev/tcp/$${host//[][]}/$${at##*:}'

volumes:
  postgres:
  store:
  ironic:
  boot:
  views:
  backups:
  postgres-socket:
  redis-socket:
  # One volume for each secret's readers: what tenants can reach holds no key to the database.
  agent-token:
  aoe-key:
  control-secrets:
  ironic-secret:
  store-secret:
