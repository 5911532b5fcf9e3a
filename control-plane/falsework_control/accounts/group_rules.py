"""FALSEWORK_OIDC_ROLES: each rule is `GROUP=operator` or `GROUP=PROJECT:ROLE`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.core.exceptions import ImproperlyConfigured

from falsework_control.accounts.roles import Role

_RULE = re.compile(r"(.+)=(?:operator|([^:=]+):(viewer|member|admin))")


@dataclass
class Rights:
    operator: bool
    roles: dict[str, Role]
    """By project name."""


def rights_of(groups: Collection[str], rules: Iterable[str]) -> Rights:
    """The highest role wins."""
    rights = Rights(operator=False, roles={})
    for group, project, role in map(_parts, rules):
        if group not in groups:
            continue
        if not project:
            rights.operator = True
        elif Role(role).covers(rights.roles.get(project, Role.VIEWER)):
            rights.roles[project] = Role(role)
    return rights


def checked_rules(rules: list[str]) -> list[str]:
    for rule in rules:
        _parts(rule)
    return rules


def _parts(rule: str) -> tuple[str, ...]:
    if not (parsed := _RULE.fullmatch(rule)):
        raise ImproperlyConfigured(
            f"FALSEWORK_OIDC_ROLES: {rule!r} is not GROUP=operator or GROUP=PROJECT:ROLE."
        )
    return parsed.groups("")
