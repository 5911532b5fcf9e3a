"""Passwords, and the throttle on guessing them."""

import ipaddress
import math
from datetime import timedelta

from django.contrib.auth.hashers import check_password, make_password
from django.db import transaction
from django.utils import timezone

from falsework_control.accounts.models import SignInAttempt, User
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Throttled, Unauthenticated

WINDOW = timedelta(minutes=15)
# The tight limit counts one source's guesses, so that it cannot lock the real user out.
MOST_BY_NAME_AND_SOURCE = 5
MOST_BY_SOURCE = 50
MOST_BY_NAME = 100


def change(user: User, password: str) -> None:
    user.update(password_hash=make_password(password))
    user.sessions.all().delete()
    SignInAttempt.objects.filter(name=user.name.lower()).delete()


def verify(name: str, password: str, address: str) -> User:
    """Says, and takes, the same for a wrong name as for a wrong password."""
    attempt = {"name": name.lower()[:255], "source": source_of(address)}
    _count_attempt(**attempt)
    user = User.objects.filter(name__iexact=name, disabled=False).exclude(password_hash="").first()
    if user is None:
        make_password(password)
    elif check_password(password, user.password_hash):
        SignInAttempt.objects.filter(**attempt).delete()
        return user
    raise Unauthenticated("The user name or the password is wrong.", code="wrong-password")


def source_of(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:100]
    return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))


@transaction.atomic
def _count_attempt(name: str, source: str) -> None:
    """Counts before the password is checked, so that parallel guesses gain nothing."""
    lock_until_commit("sign-in attempts")
    now = timezone.now()
    recent = SignInAttempt.objects.filter(created_at__gt=now - WINDOW).order_by("-created_at")
    for attempts, most in (
        (recent.filter(name=name, source=source), MOST_BY_NAME_AND_SOURCE),
        (recent.filter(source=source), MOST_BY_SOURCE),
        (recent.filter(name=name), MOST_BY_NAME),
    ):
        for oldest in attempts[most - 1 : most]:
            seconds = math.ceil((oldest.created_at + WINDOW - now).total_seconds())
            raise Throttled(
                f"Too many wrong passwords; try again in {seconds} seconds.", retry_after=seconds
            )
    SignInAttempt.objects.create(name=name, source=source)
