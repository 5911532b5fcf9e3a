# The files of a release. docs/deploy.md lists them.

.PHONY: dist

test-long: dist

dist: services ramdisk terraform ansible
	@terraform/scripts/find-tools syft
	deploy/build-dist dist
