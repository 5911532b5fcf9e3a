from falsework_control.accounts.models import UsageRecord
from falsework_control.branches.models import Branch, BranchImport
from harness.branches import create, files, log, put, tar, upload
from harness.interruptions import workflow
from workflows.images import mortal_store


@workflow(Branch, BranchImport)
def import_into_a_branch_with_a_retention_rule(settle, member, store):
    create(member, "web", retention={"keep_versions": 2})
    put(member, "web", "/old", b"old")
    good = upload(member, "web", tar({"new": b"new"}))
    bad = upload(member, "web", b"no archive")
    cancelled = upload(member, "web", tar({"never": b""}))
    member.post(f"{cancelled}/cancel", expect=200)

    with mortal_store():
        settle()

    states = [member.get(job).json()["state"] for job in (good, bad, cancelled)]
    assert states == ["done", "failed", "cancelled"]
    assert files(member, "web") == {"/old": b"old", "/new": b"new"}
    assert log(member, "web") == [3, 2]
    assert UsageRecord.objects.filter(item="branch-gib", ended_at=None).count() == 1
    assert store.uploads() == []
