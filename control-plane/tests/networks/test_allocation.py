import random
from ipaddress import ip_address, ip_network

import pytest

from falsework_control.networks.allocation import Pool


@pytest.mark.parametrize(
    ("cidr", "hosts"),
    [
        ("192.0.2.0/30", ["192.0.2.1", "192.0.2.2"]),
        ("192.0.2.0/31", ["192.0.2.0", "192.0.2.1"]),
        ("192.0.2.7/32", ["192.0.2.7"]),
        ("2001:db8::/126", ["2001:db8::1", "2001:db8::2", "2001:db8::3"]),
        ("2001:db8::/127", ["2001:db8::", "2001:db8::1"]),
    ],
)
def test_gives_out_every_host_address_and_no_other(cidr, hosts):
    assert [str(address) for address in Pool(ip_network(cidr)).free([])] == hosts


def test_steps_over_a_huge_range_at_once():
    reserved = ((ip_address("2001:db8::"), ip_address("2001:db8::ffff:ffff:ffff")),)
    pool = Pool(ip_network("2001:db8::/64"), reserved=reserved)
    assert next(pool.free([])) == ip_address("2001:db8:0:0:1::")


def test_agrees_with_a_plain_search():
    rng = random.Random(2)
    for _ in range(500):
        cidr = ip_network(rng.choice(["192.0.2.32/28", "2001:db8::10/124"]))
        every = list(cidr)
        ranges = tuple(tuple(sorted(rng.choices(every, k=2))) for _ in range(rng.randint(0, 3)))
        gateway, taken = rng.choice(every), rng.sample(every, rng.randint(0, 12))
        free = [
            host
            for host in cidr.hosts()
            if host != gateway and host not in taken and not any(a <= host <= b for a, b in ranges)
        ]
        assert list(Pool(cidr, gateway, ranges).free(taken)) == free
