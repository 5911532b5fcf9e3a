---
namespace: falsework
name: cloud
version: 0.1.0
description: Manages Falsework's bare-metal instances, nodes, images, networks and rollouts
readme: README.md
authors: [The Falsework authors]
license: [Apache-2.0]
tags: [cloud, infrastructure]
repository: ""
build_ignore: [.ansible*, .*_cache, ansible.mk, pyproject.toml, tools.txt]
