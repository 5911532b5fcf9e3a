# The images of docker-compose.yml, one target each. The context is the repository's root.

FROM rust:1-bookworm AS rust-build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY agent agent
COPY image-store image-store
RUN cargo build --locked --release \
        --package falsework-store --package falsework-aoe --package falsework-views \
        --package falsework-host \
    && install -D --target-directory /programs \
        target/release/falsework-store target/release/falsework-aoe target/release/falsework-views \
        target/release/falsework-host \
    && agent/vmm-image/build /programs/falsework-vmm.efi


# What service VMs run, and their clients' program. Neither finds any library in its guest.
FROM rust-build AS service-build
COPY deploy/install-packages /usr/local/bin/
RUN install-packages cpio dosfstools kmod mmdebstrap mtools python3
RUN cargo rustc --locked --release --package falsework-service --bin falsework-service \
        -- -C target-feature=+crt-static \
    && cargo rustc --locked --release --package falsework-link-client --bin falsework-link \
        -- -C target-feature=+crt-static \
    && agent/host/service/build-image target/release /services


FROM node:22-bookworm-slim AS console-build
WORKDIR /source
COPY api-spec api-spec
COPY console console
RUN npm --prefix console ci && npm --prefix console run build


FROM debian:bookworm-slim AS base
COPY deploy/install-packages deploy/entrypoint /usr/local/bin/
RUN install-packages ca-certificates curl \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home falsework
# A new volume takes its owner from the folder that it is mounted on.
RUN install --directory --owner falsework --group falsework --mode 700 \
    /var/lib/falsework/aoe /var/lib/falsework/boot /var/lib/falsework/ironic \
    /var/lib/falsework/store /var/lib/falsework/views /var/backups/falsework \
    /secrets/agent /secrets/control /secrets/ironic /secrets/store
ENV LANG=C.UTF-8 PATH=/opt/falsework/bin:$PATH
ENTRYPOINT ["entrypoint"]


FROM base AS python
RUN install-packages python3


FROM python AS python-build
RUN install-packages python3-venv && python3 -m venv /opt/falsework
WORKDIR /source


FROM python-build AS control-build
# tpm2-pytss is published only as source.
RUN install-packages build-essential libtss2-dev pkg-config python3-dev
COPY requirements.txt ./
COPY cli cli
COPY control-plane control-plane
RUN pip install --no-cache-dir --constraint requirements.txt ./cli ./control-plane


FROM python-build AS ironic-build
COPY control-plane/ironic-plugin ./
RUN pip install --no-cache-dir --constraint requirements.txt .


FROM python AS control
RUN install-packages cryptsetup-bin dnsmasq-base ipxe postgresql-client \
    libtss2-esys-3.0.2-0 libtss2-fapi1 libtss2-mu0 libtss2-rc0 libtss2-tctildr0
COPY --from=control-build /opt/falsework /opt/falsework
COPY --from=rust-build /programs/falsework-vmm.efi /usr/share/falsework/
COPY --from=rust-build /programs/falsework-host /programs/falsework-views /usr/share/falsework/host/
COPY --from=service-build /services /usr/share/falsework/services
COPY --from=console-build /source/build/console /usr/share/falsework/console
ENV FALSEWORK_CONSOLE_DIR=/usr/share/falsework/console
ENV FALSEWORK_HOST_PROGRAMS_DIR=/usr/share/falsework/host
ENV FALSEWORK_SERVICE_IMAGE_DIR=/usr/share/falsework/services
# `boot` serves it, and `api` approves its measurement.
ENV FALSEWORK_VMM_FILE=/usr/share/falsework/falsework-vmm.efi
USER falsework
CMD ["falsework-api"]


FROM python AS ironic
RUN install-packages dosfstools genisoimage ipmitool mtools qemu-utils socat
COPY --from=ironic-build /opt/falsework /opt/falsework
USER falsework
CMD ["falsework-ironic"]


FROM base AS store
RUN install-packages qemu-utils
COPY --from=rust-build /programs/falsework-store /usr/local/bin/
USER falsework
CMD ["falsework-store", "serve"]


FROM base AS aoe
COPY deploy/make-secrets /usr/local/bin/
COPY --from=rust-build /programs/falsework-aoe /usr/local/bin/
ENV FALSEWORK_AOE_KEY_FILE=/var/lib/falsework/aoe/key
USER falsework
CMD ["falsework-aoe", "agent"]


FROM base AS views
COPY --from=rust-build /programs/falsework-views /usr/local/bin/
USER falsework
CMD ["falsework-views"]
