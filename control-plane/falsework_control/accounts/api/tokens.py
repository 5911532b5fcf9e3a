from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from falsework_control.accounts.callers import Caller, Request
from falsework_control.accounts.credentials import issue_token
from falsework_control.accounts.models import Project, Token, User
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.accounts.schemas import TokenIn, TokenOut, TokenWithSecret
from falsework_control.accounts.signals import revoking
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict, Forbidden, NotFound

_FAMILIES = "token families"

# Anyone may hold tokens of their own; the routes check the rest.
router = Router(tags=["tokens"], write=Role.VIEWER)


def _tokens(caller: Caller) -> QuerySet[Token]:
    """A project's admins manage all of its tokens, people their own, and a token itself."""
    tokens = Token.objects.select_related("user", "project")
    if caller.is_operator:
        return tokens
    managed = [project for project in caller.roles if caller.may(Role.ADMIN, project)]
    own = Q(id=caller.credential.id) if caller.token_project_id else Q(user=caller.user)
    return tokens.filter(own | Q(project__in=managed))


@router.get("/tokens", response=list[TokenOut])
def list_tokens(request: Request, user: str | None = None) -> QuerySet[Token]:
    return matching(request.caller.visible(_tokens(request.caller)), user__name__iexact=user)


@router.post("/tokens", response={201: TokenWithSecret})
def create_token(request: Request, body: TokenIn) -> Token:
    """For one project, with at most the caller's role there."""
    caller = request.caller
    project = None if body.role is Role.OPERATOR else caller.project()
    caller.require(body.role, project.id if project else None)
    ends = []
    if body.expires_in_seconds:
        ends.append(timezone.now() + timedelta(seconds=body.expires_in_seconds))
    maker = caller.credential if isinstance(caller.credential, Token) else None
    if maker:
        # A revocation that is under way either sees the new token, or makes its insert fail.
        lock_until_commit(_FAMILIES, shared=True)
        if not caller.may(Role.ADMIN, maker.project_id):
            raise Forbidden("Only an admin's token can make tokens; use `falsework login`.")
        ends += [maker.expires_at] if maker.expires_at else []
    token, secret = issue_token(
        _holder(caller, body, project),
        body.role,
        project,
        name=body.name or "",
        expires_at=min(ends, default=None),
        maker=maker,
    )
    vars(token)["token"] = secret
    return token


def _holder(caller: Caller, body: TokenIn, project: Project | None) -> User:
    if body.user is None:
        return caller.user
    caller.require(Role.OPERATOR)
    user = User.named(body.user).first()
    if user is None:
        raise NotFound(f"There is no user {body.user!r}.", field="user")
    held = user.memberships.filter(project=project).values_list("role", flat=True)
    if not user.operator and not any(Role(role).covers(body.role) for role in held):
        raise Conflict(f"{user.name} does not have the {body.role} role there.", field="role")
    return user


@router.get("/tokens/{token}", response=TokenOut)
def show_token(request: Request, token: str) -> Token:
    return request.caller.find(_tokens(request.caller), token)


@router.delete("/tokens/{token}", response={204: None})
def revoke_token(
    request: Request, token: str, keep_mounts: bool = False, keep_tokens: bool = False
) -> None:
    """The tokens that it made go too, and theirs in turn, unless `keep_tokens` is set.

    The mounts that any of them made lose all their rights, unless `keep_mounts` is set.
    """
    lock_until_commit(_FAMILIES)
    found = request.caller.find(_tokens(request.caller), token)
    family = _family(found)
    if keep_tokens:
        if request.caller.credential in family:
            # Whoever stole it could else cut their own tokens loose.
            raise Forbidden("A token cannot keep its own family's tokens; use `falsework login`.")
        found.made.update(maker=found.maker_id)
    for revoked in [found] if keep_tokens else family:
        if not keep_mounts:
            revoking.send(revoked)
        revoked.delete()


def _family(token: Token) -> list[Token]:
    family, youngest = [token], [token]
    while youngest := list(Token.objects.filter(maker__in=youngest)):
        family += youngest
    return family
