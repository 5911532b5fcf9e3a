"""The options that describe a subnet, which `network create` and the `subnet` commands share."""

from ipaddress import ip_network
from typing import Annotated

import typer

from falsework.client import Json, given
from falsework.errors import FalseworkError

Dns = Annotated[list[str] | None, typer.Option("--dns", metavar="IP", help="A name server.")]
Search = Annotated[
    list[str] | None, typer.Option("--search", metavar="DOMAIN", help="A search domain.")
]
Routes = Annotated[
    list[str] | None, typer.Option("--route", metavar="CIDR=GATEWAY", help="A static route.")
]
Reserved = Annotated[
    list[str] | None,
    typer.Option("--reserve", metavar="FIRST-LAST|CIDR|IP", help="Addresses not to give out."),
]


def settings(dns: Dns, search: Search, routes: Routes, reserved: Reserved) -> Json:
    """The lists that were given. The word `none` stands for an empty one."""
    return given(
        dns_servers=dns and _items(dns),
        dns_search=search and _items(search),
        routes=routes and [_route(text) for text in _items(routes)],
        reserved_ranges=reserved and [_range(text) for text in _items(reserved)],
    )


def _items(values: list[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item != "none"]


def _route(text: str) -> Json:
    destination, equals, gateway = text.partition("=")
    if not equals:
        raise FalseworkError(f"The route {text!r} is not CIDR=GATEWAY.")
    return {"destination": destination, "gateway": gateway}


def _range(text: str) -> Json:
    if "/" not in text:
        first, _, last = text.partition("-")
        return {"first": first, "last": last or first}
    try:
        block = ip_network(text)
    except ValueError as error:
        raise FalseworkError(f"{error}.") from None
    return {"first": str(block[0]), "last": str(block[-1])}
