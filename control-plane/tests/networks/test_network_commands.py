def test_a_dual_stack_network_is_made_in_one_command(falsework):
    words = """network create lan --shared --default
        --subnet 192.0.2.0/24 --subnet 2001:db8::/64 --gateway fe80::1 --gateway 192.0.2.1
        --dns 192.0.2.53,192.0.2.54 --route 10.0.0.0/8=192.0.2.254
        --reserve 192.0.2.0/28 --reserve 2001:db8::1-2001:db8::ff --json"""

    four, six = falsework(*words.split())["subnets"]

    assert (four["gateway"], six["gateway"]) == ("192.0.2.1", "fe80::1")
    assert (len(four["routes"]), len(six["routes"]), len(six["dns_servers"])) == (1, 0, 2)
    assert "192.0.2.16" in falsework("address", "create").stdout
    assert "2001:db8::100" in falsework("address", "create", "--ipv6").stdout
    assert "192.0.2.0/24, 2001:db8::/64" in falsework("network", "list").stdout
    assert "gateway=fe80::1" in falsework("network", "show", "lan").stdout


def test_mistakes_in_a_network_are_named(falsework):
    for options, words in [
        ("--gateway 192.0.2.1", "give --subnet"),
        ("--subnet 192.0.2.0/24 --gateway 203.0.113.1", "none of the subnets"),
        ("--subnet 192.0.2.0/24 --route 10.0.0.0/8", "not CIDR=GATEWAY"),
        ("--subnet 192.0.2.7/24", "an address within 192.0.2.0/24"),
        ("--tagged", "needs a VLAN"),
    ]:
        assert words in falsework("network", "create", "lan", *options.split(), status=1).stderr


def test_a_subnet_goes_by_its_cidr(falsework, lan, storage):
    falsework("subnet", "create", "192.0.2.0/24", "--network", "storage")
    assert "give --network" in falsework("subnet", "show", "192.0.2.0/24", status=1).stderr
    falsework("subnet", "delete", "192.0.2.0/24", "--network", "storage")

    changed = falsework("subnet", "update", "192.0.2.0/24", "--dns", "none", "--json")

    assert (changed["dns_servers"], changed["gateway"]) == ([], "192.0.2.1")
    assert len(falsework("subnet", "list", "--network", "lan", "--json")) == 2


def test_an_address_goes_by_its_name_or_by_itself(falsework, lan):
    falsework("address", "create", "vip", "--virtual", "--ip", "2001:DB8::0:7")
    falsework("address", "rename", "2001:db8::7", "front")

    assert falsework("address", "show", "front", "--json")["kind"] == "virtual"
    assert "2001:db8::7" in falsework("address", "list", "--kind", "virtual").stdout

    falsework("address", "delete", "front")
    falsework("network", "delete", "lan")


def test_setting_some_ports_leaves_the_others(falsework, node, storage):
    boot, a, b, c = node.macs
    falsework("port", "set", "node", a, b.upper(), "--bond", "up", "--bond-mode", "active-backup")
    falsework("port", "set", "node", c, "--network", "storage")
    falsework("port", "set", "node", boot, a, "--switch-port", "leaf1")
    falsework("port", "set", "node", b, "--role", "unused")

    assert [line.split()[1:] for line in falsework("port", "list", "node").stdout.splitlines()][
        1:
    ] == [
        ["boot", "-", "-", "-", "leaf1"],
        ["data", "-", "up", "active-backup", "leaf1"],
        ["unused", "-", "-", "-", "-"],
        ["data", "storage", "-", "-", "-"],
    ]
    ports = falsework("port", "reset", "node", "--json")
    assert not any(port["configured"] for port in ports)
