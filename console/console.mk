# The console's targets. The Makefile at the root includes this file.

# Other builds of Node.js bring npm with them, and conflict with Debian's.
LAB_PACKAGES += $(if $(shell command -v npm),,nodejs npm)
TEST_PACKAGES += chromium

.PHONY: console console-packages console-lint console-test screenshots

console: machine
	@console/build build/console

console-packages: console/node_modules/installed

console/node_modules/installed: console/package-lock.json | machine
	npm --prefix console ci
	@touch $@

console-lint: console-packages
	npm --prefix console run lint

console-test: console-packages
	npm --prefix console test

# Retakes the pictures that the README and docs/console.md show.
screenshots: test-machine build console-packages
	$(VENV)/pytest -m long lab/tests/test_console_{pages,branches,vms}.py -k "in_use or ten_thousand or other_dialogs or its_clone"
	cp build/screenshots/manual/*.png docs/pictures/
