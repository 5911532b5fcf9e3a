"""Turns an identity provider's claims into a user, and its groups into roles."""

import re
from typing import Any

from django.conf import settings
from django.db import transaction

from falsework_control.accounts.group_rules import rights_of
from falsework_control.accounts.models import Project, User
from falsework_control.accounts.roles import Role
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict, Forbidden


def _groups(claims: dict[str, Any]) -> list[str]:
    name = settings.OIDC_GROUPS_CLAIM
    value: Any = claims.get(name)
    if value is None:
        # Some providers nest it, as in `realm_access.roles`.
        value = claims
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]


def name_of(claims: dict[str, Any]) -> str:
    name = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    return re.sub(r"[^A-Za-z0-9._@+-]", "_", str(name))[:255]


def admit(claims: dict[str, Any]) -> User:
    """The user whom the claims describe, with the roles that their groups give today."""
    rights = rights_of(_groups(claims), settings.OIDC_ROLES)
    identity = {"oidc_issuer": claims["iss"], "oidc_subject": claims["sub"]}
    with transaction.atomic():
        lock_until_commit(f"oidc {claims['sub']}")
        user = User.objects.filter(**identity).first()
        if user is None and (rights.operator or rights.roles):
            # Names are the user's to choose at many providers, so one never claims an account.
            if User.objects.filter(name__iexact=name_of(claims)).exists():
                raise Conflict(f"Another account is named {name_of(claims)}.", code="name-taken")
            user = User.objects.create(name=name_of(claims), **identity)
        if user:
            user.update(operator=rights.operator, email=str(claims.get("email") or "")[:255])
            _assign(user, rights.roles)
    if user and user.disabled:
        raise Forbidden("This account is disabled.", code="disabled")
    if user is None or not (user.operator or user.memberships.exists()):
        raise Forbidden("None of your groups has a role here.", code="no-role")
    return user


def _assign(user: User, roles: dict[str, Role]) -> None:
    """Roles that an admin gave by hand are left alone."""
    user.memberships.filter(from_oidc=True).exclude(project__name__in=roles).delete()
    by_hand = user.memberships.filter(from_oidc=False).values("project")
    for project in Project.objects.filter(name__in=roles).exclude(id__in=by_hand):
        values = {"role": roles[project.name], "from_oidc": True}
        user.memberships.update_or_create(project=project, defaults=values)
