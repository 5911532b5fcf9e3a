from django.db.models import QuerySet

from falsework_control.accounts import public_keys
from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import SshKey
from falsework_control.accounts.quotas import Quota
from falsework_control.accounts.routing import Router
from falsework_control.accounts.schemas import SshKeyIn, SshKeyOut
from falsework_control.accounts.signals import changed
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Invalid

router = Router(tags=["ssh-keys"])

KEYS = SshKey.objects.select_related("project")
QUOTA = Quota("ssh_keys", lambda project: SshKey.objects.filter(project=project).count(), 1000)


@router.get("/ssh-keys", response=list[SshKeyOut])
def list_ssh_keys(request: Request, fingerprint: str | None = None) -> QuerySet[SshKey]:
    return matching(request.caller.visible(KEYS), fingerprint=fingerprint)


@router.post("/ssh-keys", response={201: SshKeyOut})
def create_ssh_key(request: Request, body: SshKeyIn) -> SshKey:
    project = request.caller.project()
    try:
        key = public_keys.parse(body.public_key)
    except public_keys.PublicKeyError as error:
        raise Invalid(str(error), field="public_key") from None
    QUOTA.claim(project)
    created = SshKey.objects.create(
        project=project, name=body.name, public_key=key.line, fingerprint=key.fingerprint
    )
    changed.send(created, verb="created", message=f"Added, with fingerprint {key.fingerprint}.")
    return created


@router.get("/ssh-keys/{key}", response=SshKeyOut)
def show_ssh_key(request: Request, key: str) -> SshKey:
    return request.caller.find(KEYS, key)


@router.delete("/ssh-keys/{key}", response={204: None})
def delete_ssh_key(request: Request, key: str) -> None:
    """Instances that were given the key keep it."""
    found = request.caller.find(KEYS, key)
    changed.send(found, verb="deleted", message="Deleted.")
    found.delete()
