from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.branches import access, acls, history, principals, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch
from falsework_control.branches.schemas import (
    At,
    BranchAclIn,
    BranchAclOut,
    FileAclIn,
    FileAclOut,
    FilePath,
    VersionAclIn,
    VersionAclOut,
    pairs,
)
from falsework_control.branches.trees import Json

router = Router(tags=["branches"])


@router.get("/branches/{branch}/acl", response=BranchAclOut)
def show_branch_acl(request: Request, branch: str) -> Json:
    """Only the branch's own project is told who else has it."""
    found = access.find(request.caller, branch, "")
    request.caller.require(Role.VIEWER, found.project_id)
    return {"acl": principals.shown(found.acl)}


@router.put("/branches/{branch}/acl", response=BranchAclOut)
def set_branch_acl(request: Request, branch: str, body: BranchAclIn) -> Json:
    """Needs c. Granting to another project needs the admin role, and to everyone an operator."""
    found = access.find(request.caller, branch, "c")
    acls.set_for_branch(request.caller, found, pairs(body.acl))
    return {"acl": principals.shown(found.acl)}


def _entry(request: Request, branch: str, path: str, at: str | None) -> tuple[Branch, Json]:
    person, found = Person.of(request.caller), access.find(request.caller, branch)
    root = history.version(person, found, at).root
    return found, trees.stat(person.actor(found), root, path)


@router.get("/branches/{branch}/file-acl", response=FileAclOut)
def show_file_acl(request: Request, branch: str, path: FilePath, at: At | None = None) -> Json:
    acl = acls.of_file(_entry(request, branch, path, at)[1])
    return {"acl": None if acl is None else principals.shown(acl)}


@router.put("/branches/{branch}/file-acl", response=FileAclOut)
def set_file_acl(request: Request, branch: str, path: FilePath, body: FileAclIn) -> Json:
    """Needs w on the branch and c on the file. It makes a version; older ones keep their ACL."""
    found = access.find(request.caller, branch, "nw")
    entries = None if body.acl is None else pairs(body.acl)
    acl = acls.set_for_file(Person.of(request.caller), found, path, entries)
    return {"acl": None if acl is None else principals.shown(acl)}


@router.get("/branches/{branch}/version-acl", response=VersionAclOut)
def show_version_acl(request: Request, branch: str, path: FilePath, at: At | None = None) -> Json:
    """The ACL of the version that the file had at `at`."""
    return _version_acl(*_entry(request, branch, path, at))


@router.put("/branches/{branch}/version-acl", response=VersionAclOut)
def set_version_acl(
    request: Request, branch: str, path: FilePath, body: VersionAclIn, at: At | None = None
) -> Json:
    """It holds at once in every fork and snapshot that has this version of the file."""
    found, entry = _entry(request, branch, path, at)
    acls.set_for_version(Person.of(request.caller), found, entry, pairs(body.acl))
    return _version_acl(found, entry)


def _version_acl(branch: Branch, entry: Json) -> Json:
    acl = acls.of_version(branch, entry)
    names = principals.names([entry["creator"], *acl])
    return {
        "file_version": entry["version"],
        "creator": names[entry["creator"]],
        "acl": principals.shown(acl, names),
    }
