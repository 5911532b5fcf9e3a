"""Tokens and sessions. Only a digest of either is stored."""

import hashlib
import hmac
import secrets
from datetime import datetime, timedelta

from django.http import HttpRequest
from django.utils import timezone

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project, Session, Token, User
from falsework_control.accounts.roles import Role
from falsework_control.frame.problems import Forbidden, Unauthenticated

TOKEN_PREFIX = "fwt1_"
SESSION_PREFIX = "fws1_"
SESSION_COOKIE = "falsework_session"
SESSION_LIFETIME = timedelta(hours=12)
CSRF_HEADER = "X-CSRF-Token"
LAST_USED_PRECISION = timedelta(minutes=1)


def digest(secret: str) -> str:
    """Secrets are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue_token(
    user: User,
    role: Role,
    project: Project | None = None,
    *,
    name: str = "",
    expires_at: datetime | None = None,
    maker: Token | None = None,
) -> tuple[Token, str]:
    secret = TOKEN_PREFIX + secrets.token_hex(32)
    token = Token.objects.create(
        name=name or f"{role}-{secrets.token_hex(4)}",
        user=user,
        project=project,
        role=role,
        digest=digest(secret),
        expires_at=expires_at,
        maker=maker,
    )
    return token, secret


def open_session(user: User) -> tuple[Session, str]:
    secret = SESSION_PREFIX + secrets.token_hex(32)
    expires_at = timezone.now() + SESSION_LIFETIME
    return Session.objects.create(user=user, digest=digest(secret), expires_at=expires_at), secret


def csrf_token(secret: str) -> str:
    """Bound to the session, so that a cookie planted by a sibling domain is of no use."""
    return digest(f"csrf {secret}")


def session_secret(request: HttpRequest) -> str:
    """A browser sends its session as a cookie, and the CLI in place of a token."""
    bearer = request.headers.get("Authorization", "").partition(" ")[2].strip()
    return bearer or request.COOKIES.get(SESSION_COOKIE, "")


def authenticate(request: HttpRequest) -> Caller:
    if header := request.headers.get("Authorization"):
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("The Authorization header must be `Bearer TOKEN`.")
        secret = secret.strip()
        return session_caller(secret) if secret.startswith(SESSION_PREFIX) else token_caller(secret)
    if secret := request.COOKIES.get(SESSION_COOKIE, ""):
        caller = session_caller(secret)
        sent = request.headers.get(CSRF_HEADER, "").encode(errors="replace")
        if request.method != "GET" and not hmac.compare_digest(sent, csrf_token(secret).encode()):
            raise Forbidden(f"The {CSRF_HEADER} header is missing or wrong.", code="csrf")
        return caller
    raise Unauthenticated("Send a token as `Authorization: Bearer TOKEN`, or sign in.")


def token_caller(secret: str) -> Caller:
    tokens = Token.objects.select_related("user").filter(user__disabled=False)
    token = tokens.filter(digest=digest(secret)).first()
    now = timezone.now()
    if token is None:
        raise Unauthenticated("The token is unknown or has been revoked.")
    if token.expires_at and token.expires_at <= now:
        raise Unauthenticated("The token has expired.", code="token-expired")
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_PRECISION:
        Token.objects.filter(id=token.id).update(last_used_at=now)

    user, role = token.user, Role(token.role)
    if token.project_id is None:
        return Caller(user, token, is_operator=user.operator, roles={})
    if not user.operator:
        membership = user.memberships.filter(project=token.project_id).first()
        if membership is None:
            raise Unauthenticated("The token's user has left its project.")
        role = min(role, Role(membership.role), key=lambda held: held.rank)
    return Caller(user, token, is_operator=False, roles={token.project_id: role})


def session_caller(secret: str) -> Caller:
    live = Session.objects.filter(expires_at__gt=timezone.now(), user__disabled=False)
    session = live.select_related("user").filter(digest=digest(secret)).first()
    if session is None:
        raise Unauthenticated("The session has ended; sign in again.", code="session-ended")
    return caller_of_session(session)


def caller_of_session(session: Session) -> Caller:
    held = session.user.memberships.values_list("project", "role")
    roles = {project: Role(role) for project, role in held}
    return Caller(session.user, session, is_operator=session.user.operator, roles=roles)
