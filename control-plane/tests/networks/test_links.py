import json
import random
from uuid import uuid4

import pytest

from falsework_control.networks import links, network_data
from falsework_control.networks.links import PortRole, PortSetting, Segment, WiringError

BOOT, A, B, C = MACS = [f"52:54:00:00:00:0{n}" for n in range(4)]
FRONT, BACK = Segment(uuid4(), "front"), Segment(uuid4(), "back")
STORAGE = Segment(uuid4(), "storage", vlan=20, tagged=True)


def carried(chosen, segments, macs=MACS, uses_vmm=True):
    plan = links.plan(links.settle(BOOT, macs, chosen), segments, uses_vmm=uses_vmm)
    return {segment.name: link.macs for link in plan for segment in link.segments}


def test_the_first_port_after_the_boot_port_carries_the_network_by_default():
    assert carried([], [FRONT], macs=[B, BOOT, A]) == {"front": [B]}


def test_a_port_for_one_network_leaves_the_default_port_in_place():
    chosen = [PortSetting(C, PortRole.DATA, BACK.id)]
    assert carried(chosen, [BACK, FRONT]) == {"back": [C], "front": [A]}


def test_a_bond_replaces_the_default_port_and_carries_vlans_too():
    chosen = [PortSetting(mac, PortRole.DATA, None, "uplink", "802.3ad") for mac in (B, C)]
    assert carried(chosen, [STORAGE, FRONT]) == {"front": [B, C], "storage": [B, C]}


def test_two_untagged_networks_never_share_a_port():
    with pytest.raises(WiringError, match="no data port left for the network back"):
        carried([], [FRONT, BACK])


def test_a_port_that_has_left_the_node_is_not_used():
    assert carried([PortSetting(C, PortRole.DATA)], [FRONT], macs=[BOOT, A]) == {"front": [A]}


def test_a_lone_port_carries_the_network_only_without_the_vmm():
    assert carried([], [FRONT], macs=[BOOT], uses_vmm=False) == {"front": [BOOT]}
    with pytest.raises(WiringError, match="boot port is the VMM's"):
        carried([], [FRONT], macs=[BOOT])


def test_no_setting_makes_the_config_drive_name_the_vmms_port():
    rng, planned = random.Random(3), 0
    for _ in range(500):
        chosen = [
            PortSetting(
                mac,
                rng.choice([PortRole.DATA, PortRole.UNUSED]),
                rng.choice([None, FRONT.id, STORAGE.id]),
                rng.choice(["", "uplink"]),
            )
            for mac in rng.sample(MACS, rng.randint(0, 4))
        ]
        ports = links.settle(BOOT, rng.sample(MACS, rng.randint(1, 4)), chosen)
        try:
            segments = rng.sample([FRONT, BACK, STORAGE], rng.randint(0, 3))
            plan = links.plan(ports, segments, uses_vmm=True)
        except WiringError:
            continue
        planned += 1
        assert BOOT not in json.dumps(network_data.build(plan, []))
    assert planned > 100
