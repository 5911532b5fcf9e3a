import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.crypto import constant_time_compare
from ninja import Field, Query, Schema

from falsework_control.accounts import credentials, groups, oidc, passwords, sealed
from falsework_control.accounts.callers import Caller, Request
from falsework_control.accounts.models import Project, Session, Token, User
from falsework_control.accounts.routing import Router, policy
from falsework_control.accounts.schemas import (
    CallerOut,
    HandoffIn,
    PasswordChange,
    SignInIn,
    SignInMethodsOut,
)
from falsework_control.accounts.signals import sign_in_decided
from falsework_control.frame.problems import Forbidden, Invalid, Problem, Throttled

log = logging.getLogger(__name__)
router = Router(tags=["sign-in"])

FLOW_COOKIE = "falsework_oidc"
FLOW_SECONDS = 600
HANDOFF_SECONDS = 60


@router.get("/caller", response=CallerOut)
def show_caller(request: Request) -> dict[str, Any]:
    """Who the credentials belong to, and what they may do."""
    return _describe(request.caller, credentials.session_secret(request))


@router.get("/auth/methods", response=SignInMethodsOut)
@policy(public=True)
def show_sign_in_methods(request: HttpRequest) -> dict[str, bool]:
    return {"password": True, "oidc": bool(settings.OIDC_ISSUER)}


@router.post("/auth/login", response=CallerOut)
@policy(public=True)
def sign_in(request: HttpRequest, response: HttpResponse, body: SignInIn) -> dict[str, Any]:
    """Sets the session cookie."""
    return _open_session(_verify(request, "sign_in", body), response)


@router.post("/auth/logout", response={204: None})
@policy(public=True)
def sign_out(request: HttpRequest, response: HttpResponse) -> None:
    _refuse_other_sites(request)
    secret = credentials.session_secret(request)
    Session.objects.filter(digest=credentials.digest(secret)).delete()
    response.delete_cookie(credentials.SESSION_COOKIE)


@router.post("/auth/password", response={204: None})
@policy(public=True)
def change_password(request: HttpRequest, body: PasswordChange) -> None:
    """Ends all of the user's sessions."""
    passwords.change(_verify(request, "change_password", body), body.new_password)


class Destination(Schema):
    next: str = Field(
        "/",
        max_length=1000,
        # A browser reads `//host` and `/\host` as other sites.
        pattern=r"^/([A-Za-z0-9][!-~]*)?$",
        description="The path to go to afterwards.",
    )
    port: int | None = Field(
        None, ge=1024, le=65535, description="For a program: its port on 127.0.0.1 (RFC 8252)."
    )
    challenge: str = Field("", max_length=100, description="With `port`: an S256 PKCE challenge.")


@router.get("/auth/oidc/login", response={302: None})
@policy(public=True)
def begin_oidc(request: HttpRequest, destination: Query[Destination]) -> HttpResponse:
    """Sends the browser to the identity provider."""
    if destination.port and not destination.challenge:
        raise Invalid("A port needs a challenge.", field="challenge")
    flow = oidc.Flow()
    response = HttpResponseRedirect(oidc.authorization_url(flow))
    carried = sealed.seal(FLOW_COOKIE, [asdict(flow), destination.model_dump()], FLOW_SECONDS)
    _set_cookie(response, FLOW_COOKIE, carried, FLOW_SECONDS)
    return response


@router.get("/auth/oidc/callback", response={302: None})
@policy(public=True)
def finish_oidc(
    request: HttpRequest, state: str = "", code: str = "", error: str = ""
) -> HttpResponse:
    """Where the identity provider sends the browser back. Sets the session cookie."""
    carried = sealed.unseal(FLOW_COOKIE, request.COOKIES.get(FLOW_COOKIE, ""))
    if carried is None or not constant_time_compare(carried[0]["state"], state):
        raise oidc.refusal("This browser did not begin this sign-in, or took too long.")
    flow, destination = oidc.Flow(**carried[0]), Destination(**carried[1])
    if destination.port:
        try:
            wish = [str(_admit(request, flow, code, error).id), destination.challenge]
            answer = {"code": sealed.seal("handoff", wish, HANDOFF_SECONDS)}
        except Problem as problem:
            answer = {"error": problem.detail[:1000]}
        response = HttpResponseRedirect(f"http://127.0.0.1:{destination.port}/?{urlencode(answer)}")
    else:
        response = HttpResponseRedirect(destination.next)
        try:
            _open_session(_admit(request, flow, code, error), response)
        except Problem as problem:
            if "text/html" not in request.headers.get("Accept", ""):
                raise
            log.warning("A sign-in through the identity provider failed: %r", problem.detail)
            response = HttpResponseRedirect(f"/login?error={problem.code}")
    response.delete_cookie(FLOW_COOKIE)
    return response


def _admit(request: HttpRequest, flow: oidc.Flow, code: str, error: str) -> User:
    if error or not code:
        raise oidc.refusal(f"The identity provider refused: {error or 'no code'}.")
    claims = oidc.redeem(flow, code)
    with _audited(request, "finish_oidc", groups.name_of(claims)):
        return groups.admit(claims)


@router.post("/auth/oidc/handoff", response=CallerOut)
@policy(public=True)
def hand_off_oidc(request: HttpRequest, response: HttpResponse, body: HandoffIn) -> dict[str, Any]:
    """Gives the session to the program that began the sign-in with `port`."""
    _refuse_other_sites(request)
    user_id, challenge = sealed.unseal("handoff", body.code) or (None, "")
    user = User.objects.filter(id=user_id, disabled=False).first() if user_id else None
    if user is None or not constant_time_compare(challenge, oidc.challenge(body.verifier)):
        raise oidc.refusal("The code is stale, or is not this program's.")
    return _open_session(user, response)


def _refuse_other_sites(request: HttpRequest) -> None:
    """Before there is a session there is no CSRF token, so the browser's word must do."""
    origin = request.headers.get("Origin")
    ours = (urlsplit(settings.PUBLIC_URL).netloc, request.headers.get("Host"))
    if origin and origin.partition("://")[2] not in ours:
        raise Forbidden("Another site may not sign anyone in or out.", code="csrf")


@contextmanager
def _audited(request: HttpRequest, operation: str, name: str) -> Iterator[None]:
    try:
        yield
    except Throttled:
        raise
    except Problem as problem:
        # People type passwords into the name field, so only real names are kept.
        known = operation == "finish_oidc" or User.objects.filter(name__iexact=name).exists()
        kept = name if known else ""
        sign_in_decided.send(operation, request=request, name=kept, problem=problem)
        raise
    sign_in_decided.send(operation, request=request, name=name, problem=None)


def _verify(request: HttpRequest, operation: str, body: SignInIn) -> User:
    _refuse_other_sites(request)
    with _audited(request, operation, body.username):
        return passwords.verify(body.username, body.password, request.META.get("REMOTE_ADDR", ""))


def _set_cookie(response: HttpResponse, name: str, value: str, seconds: float) -> None:
    secure = settings.PUBLIC_URL.startswith("https:")
    response.set_cookie(name, value, int(seconds), secure=secure, httponly=True, samesite="Lax")


def _open_session(user: User, response: HttpResponse) -> dict[str, Any]:
    session, secret = credentials.open_session(user)
    seconds = credentials.SESSION_LIFETIME.total_seconds()
    _set_cookie(response, credentials.SESSION_COOKIE, secret, seconds)
    return _describe(credentials.caller_of_session(session), secret)


def _describe(caller: Caller, session_secret: str) -> dict[str, Any]:
    by_token = isinstance(caller.credential, Token)
    projects = Project.objects.filter(id__in=caller.roles).order_by("name")
    return {
        "user": caller.user.name,
        "operator": caller.is_operator,
        "projects": [{"id": p.id, "name": p.name, "role": caller.roles[p.id]} for p in projects],
        "token_id": caller.credential.id if by_token else None,
        "csrf_token": None if by_token else credentials.csrf_token(session_secret),
        "expires_at": caller.credential.expires_at,
    }
