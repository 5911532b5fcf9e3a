from django.db.models import QuerySet

from falsework_control.accounts import passwords
from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import User
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.accounts.schemas import UserChange, UserIn, UserOut
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.frame.records import parse_id

router = Router(tags=["users"], read=Role.OPERATOR, write=Role.OPERATOR)


@router.get("/users", response=list[UserOut])
def list_users(
    request: Request, operator: bool | None = None, disabled: bool | None = None
) -> QuerySet[User]:
    return matching(request.caller.visible(User), operator=operator, disabled=disabled)


@router.post("/users", response={201: UserOut})
def create_user(request: Request, body: UserIn) -> User:
    if parse_id(body.name):
        raise Invalid("A name may not look like an id.", field="name")
    user = User.objects.create(name=body.name, email=body.email, operator=body.operator)
    if body.password:
        passwords.change(user, body.password)
    return user


@router.get("/users/{user}", response=UserOut)
def show_user(request: Request, user: str) -> User:
    return request.caller.find(User, user)


@router.patch("/users/{user}", response=UserOut)
def update_user(request: Request, user: str, body: UserChange) -> User:
    """A new password ends the user's sessions. A disabled user's tokens stop working."""
    found = request.caller.find(User, user)
    if body.disabled or body.operator is False:
        _not_oneself(request, found)
    changes = body.changes()
    if found.oidc_subject and (theirs := changes.keys() & {"password", "operator"}):
        raise Conflict("The identity provider decides this for the user.", field=min(theirs))
    if password := changes.pop("password", None):
        passwords.change(found, password)
    found.update(**changes)
    return found


@router.delete("/users/{user}", response={204: None})
def delete_user(request: Request, user: str) -> None:
    """Their tokens go with them. What they made stays with its project."""
    found = request.caller.find(User, user)
    _not_oneself(request, found)
    found.delete()


def _not_oneself(request: Request, user: User) -> None:
    if user == request.caller.user:
        raise Conflict("Operators cannot lock themselves out; ask another.", code="own-account")
