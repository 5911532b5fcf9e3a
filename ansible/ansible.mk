# The Ansible collection. docs/ansible.md describes these targets.

ANSIBLE := build/ansible/bin
COLLECTION := build/falsework-cloud-$(shell sed -n 's/^version: //p' ansible/galaxy.yml).tar.gz
# Ansible's checkers work only on a collection that is installed.
COLLECTIONS := $(CURDIR)/build/collections
IN_COLLECTION := cd $(COLLECTIONS)/ansible_collections/falsework/cloud && \
	PATH=$(CURDIR)/$(ANSIBLE):$$PATH ANSIBLE_COLLECTIONS_PATH=$(COLLECTIONS) LC_ALL=C.UTF-8

.PHONY: ansible ansible-lint ansible-sanity ansible-pins

lint: ansible-lint
test: ansible
test-long: ansible ansible-sanity
pins: ansible-pins

ansible: $(COLLECTION)

$(COLLECTION): build/ansible/installed $(shell find ansible/* -name '.*_cache' -prune -o -print)
	LC_ALL=C.UTF-8 $(ANSIBLE)/ansible-galaxy collection build --force --output-path build ansible </dev/null | cat

# The client is copied in, as a user would install it, so that nothing here leans on the checkout.
build/ansible/installed: ansible/tools.txt cli/pyproject.toml $(shell find cli/falsework -name '*.py') | machine
	uv venv --quiet --allow-existing build/ansible
	uv pip install --quiet --python build/ansible -r $< -c requirements.txt --reinstall-package falsework ./cli
	@touch $@

$(COLLECTIONS)/installed: $(COLLECTION)
	rm -rf $(@D)
	mkdir -p $(@D)/ansible_collections/falsework/cloud
	tar -xf $< -C $(@D)/ansible_collections/falsework/cloud
	cp ansible/galaxy.yml $(@D)/ansible_collections/falsework/cloud
	@# The checkers skip whatever git ignores, and the checkout ignores build/.
	git init --quiet $(@D)/ansible_collections/falsework/cloud
	@touch $@

ansible-lint: python $(COLLECTIONS)/installed
	cd ansible && $(CURDIR)/$(VENV)/mypy
	$(IN_COLLECTION) ansible-lint --config-file $(CURDIR)/ansible/.ansible-lint </dev/null 2>&1 | cat

# ansible-test keeps its environments under HOME, and looks there for a script named after its pip.
SANITY_HOME := $(FALSEWORK_CACHE)/ansible-test
SANITY_PYTHON = $(shell $(ANSIBLE)/python -c 'import sysconfig; print(sysconfig.get_python_version())')
ansible-sanity: $(COLLECTIONS)/installed
	install -D -m 644 scripts/get_pip.py $(SANITY_HOME)/.ansible/test/cache/get_pip_24_2.py
	$(IN_COLLECTION) HOME=$(SANITY_HOME) ansible-test sanity --python $(SANITY_PYTHON) </dev/null 2>&1 | cat

ansible-pins: machine
	printf '%s\n' 'ansible-core>=2.19,<2.20' ansible-lint | uv pip compile --quiet - -c requirements.txt \
		--python-version 3.11 --no-header --no-annotate --output-file ansible/tools.txt
