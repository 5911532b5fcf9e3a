# `make lab` and `make test` work on a fresh Debian 12. docs/lab.md describes every target.

# Debian packages that building and running the lab need, and those that only the tests need.
LAB_PACKAGES := \
	build-essential ca-certificates cpio cryptsetup-bin debian-archive-keyring dnsmasq-base dosfstools e2fsprogs \
	fakeroot gdisk iproute2 ipmitool ipxe ipxe-qemu kmod libtss2-dev mmdebstrap mtools nftables openssh-client \
	ovmf pkg-config postgresql python3 python3-dev python3-venv qemu-system-x86 qemu-utils \
	redis-server rsync socat swtpm uidmap
TEST_PACKAGES := \
	bzip2 cloud-guest-utils fdisk libacl1-dev openssl prometheus sbsigntool syslinux syslinux-common vblade xorriso xz-utils zstd
LONG_TEST_PACKAGES := bochs bochs-term bochsbios mariadb-client mariadb-server-core vgabios

export FALSEWORK_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/falsework
export PATH := $(PATH):$(HOME)/.cargo/bin:$(FALSEWORK_CACHE)/uv/bin:/usr/sbin:/sbin
# Where PYTHONDONTWRITEBYTECODE is set, every start of a service would compile all that it imports.
export UV_COMPILE_BYTECODE := 1
unexport PYTHONDONTWRITEBYTECODE
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.NOTPARALLEL:

BIN := build/bin
VENV := .venv/bin
IRONIC := build/ironic/bin
PLUGIN := control-plane/ironic-plugin
PYTHON_PROGRAMS := falsework falsework-api falsework-boot falsework-lab falsework-manage falsework-serial falsework-worker

.PHONY: build services lab lint test test-long bench pins clean machine test-machine python store aoe fleet-node views host service-image vmm ramdisk

build: services

# All that a lab runs.
services: machine python store aoe views host service-image vmm console

lab: services
	@$(BIN)/falsework-lab demo

test: test-machine build lint console-test
	cargo test --locked --workspace --no-fail-fast
	$(IRONIC)/python -m pytest $(PLUGIN)
	$(VENV)/pytest

test-long: test-machine build ramdisk console-packages
	@scripts/check-machine $(LONG_TEST_PACKAGES)
	cargo test --locked --workspace --release -- --ignored
	$(VENV)/pytest -m long

bench: test-machine services fleet-node ramdisk
	@scripts/check-machine $(LONG_TEST_PACKAGES)
	$(BIN)/falsework-lab bench

lint: test-machine python console-lint
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	$(VENV)/lint-imports
	cd $(PLUGIN) && $(CURDIR)/$(IRONIC)/mypy
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	agent/vmm-image/build --lint

# Run after changing a pyproject.toml.
pins: machine
	uv export --quiet --all-packages --no-emit-workspace --no-hashes --no-header --no-annotate \
		--output-file requirements.txt

clean:
	rm -rf build .venv console/node_modules target agent/vmm-image/uefi/target

machine:
	@scripts/check-machine $(LAB_PACKAGES)

test-machine:
	@scripts/check-machine $(LAB_PACKAGES) $(TEST_PACKAGES)
	@terraform/scripts/find-tools vault weed

python: .venv/installed build/ironic/installed
	@mkdir -p $(BIN)
	@ln -sfr $(addprefix $(VENV)/,$(PYTHON_PROGRAMS)) $(IRONIC)/falsework-ironic $(BIN)

.venv/installed: requirements.txt pyproject.toml $(wildcard */pyproject.toml) | machine
	uv venv --quiet --allow-existing .venv
	uv pip install --quiet --python .venv -r requirements.txt -e cli -e control-plane -e lab
	@touch $@

build/ironic/installed: $(PLUGIN)/pyproject.toml $(wildcard $(PLUGIN)/requirements*.txt)
	uv venv --quiet --allow-existing build/ironic
	uv pip install --quiet --python build/ironic $(addprefix -r ,$(filter %.txt,$^)) -e $(PLUGIN)
	@touch $@

# Ironic's agent, for servers and images that the VMM cannot serve, and for rescue.
ramdisk: build/ramdisk/initramfs

build/ramdisk/initramfs: $(shell find ramdisk -type f) | machine
	ramdisk/build $(@D)

# Each Rust program, then the folders whose content decides whether it is built again.
store:
	@scripts/build-rust $(BIN)/falsework-store image-store agent/log

aoe:
	@scripts/build-rust $(BIN)/falsework-aoe agent/{aoe,log} image-store/{tree,client}

fleet-node:
	@scripts/build-rust $(BIN)/falsework-fleet-node agent/{aoe,log} agent/vmm-image/{cipher,disk,orders} image-store/{tree,client}

views:
	@scripts/build-rust $(BIN)/falsework-views agent/{log,views} agent/host/link image-store/{tree,client,files}

host:
	@scripts/build-rust $(BIN)/falsework-host agent/host/{agent,link} agent/log agent/vmm-image/orders image-store/{tree,client}

# What service VMs run, the client that tenants install, and what times the link for `bench services`.
service-image: | machine
	@scripts/build-rust build/guest/falsework-service agent/host/{link,service} agent/{log,views} image-store/{tree,client,files}
	@scripts/build-rust build/guest/falsework-link agent/host/{client,link}
	@scripts/build-rust build/guest/falsework-race agent/host/link
	@agent/host/service/build-image build/guest build/services

vmm:
	@scripts/build-rust $(BIN)/falsework-vmm.efi agent/vmm-image agent/aoe/wire image-store/tree

include console/console.mk terraform/terraform.mk ansible/ansible.mk deploy/dist.mk
