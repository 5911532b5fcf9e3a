import httpx
import pytest

from falsework_control.accounts.models import Project
from falsework_control.events.models import Event
from falsework_control.frame.problems import Conflict, NotFound
from falsework_control.images import catalog, reconcile
from falsework_control.images import store as gateway
from falsework_control.images.models import Image, ImageVersion
from harness.clients import api_as
from harness.store import MIB, add_image, disk, exported

pytestmark = pytest.mark.usefixtures("store")

FIRST, SECOND = disk(1), disk(2)


def test_importing_under_a_name_again_adds_a_version(member, project):
    first, second = add_image(member, "os", FIRST), add_image(member, "os", SECOND)

    assert (second["id"], second["version"]) == (first["id"], 2)
    assert [exported(member, "os", number) for number in (1, 2)] == [FIRST, SECOND]
    meant = ("os", "os@1", first["id"], first["version_id"])
    assert [catalog.pin(project, reference).number for reference in meant] == [2, 1, 2, 1]
    for reference in ("os@3", "os@", "os@-1", "os@\u0661", "os@" + "9" * 30, "other"):
        with pytest.raises(NotFound):
            catalog.pin(project, reference)


def test_deleting_the_newest_version_rolls_back_and_its_number_is_not_used_again(member):
    add_image(member, "os", FIRST)
    add_image(member, "os", SECOND)

    member.delete("/images/os/versions/2", expect=204)

    assert member.get("/images/os").json()["version"] == 1
    assert member.delete("/images/os/versions/1", expect=409).json()["code"] == "last-version"
    assert add_image(member, "os", SECOND)["version"] == 3


def test_any_range_can_be_read_and_the_extents_cover_all_data(member):
    add_image(member, "os", FIRST)
    path = "/images/os/versions/1"

    for offset, length in [(MIB - 1, 3), (len(FIRST) - 5, 99), (len(FIRST) + 1, 1), (0, 0)]:
        response = member.get(f"{path}/content", offset=offset, length=length)
        assert response.getvalue() == FIRST[offset : offset + length]
    rest = bytearray(FIRST)
    for extent in member.get(f"{path}/extents").json()["extents"]:
        rest[extent["offset"] : extent["offset"] + extent["length"]] = bytes(extent["length"])
    assert rest == bytes(len(FIRST))


def test_a_store_that_is_away_is_a_503_and_not_a_short_disk(member, store):
    add_image(member, "os")
    store.kill()

    member.get("/images/os/versions/1/content", expect=503)


@pytest.mark.parametrize("part", ["content", "extents"])
def test_a_disk_that_the_store_has_lost_is_named_as_the_cause(member, part):
    add_image(member, "os")
    ImageVersion.objects.update(root="0" * 64)

    problem = member.get(f"/images/os/versions/1/{part}", expect=409).json()

    assert problem["detail"] == "There is no such disk."


def test_a_grant_opens_one_disk_and_no_other(member):
    first, second = (add_image(member, "os", content)["root"] for content in (FIRST, SECOND))
    url = gateway.disk_url(first)

    assert httpx.get(url, trust_env=False).content == FIRST
    assert httpx.get(url.replace(first, second, 1), trust_env=False).status_code == 401


def test_who_sees_an_image_follows_its_visibility(operator, admin, outsider):
    third = api_as("viewer", Project.objects.create(name="third"))
    image = add_image(admin, "os")["id"]

    def seers():
        found = []
        for api in (admin, outsider, third):
            parts = ("", "/versions", "/versions/1/extents", "/versions/1/content")
            (status,) = {api.get(f"/images/{image}{part}").status_code for part in parts}
            assert status == (200 if api.items("/images") else 404)
            found.append(status == 200)
        return found

    assert seers() == [True, False, False]
    admin.patch("/images/os", {"shared_with": ["other"]}, expect=200)
    assert seers() == [True, True, False]
    operator.patch("/images/os", {"visibility": "public"}, expect=200)
    assert seers() == [True, True, True]
    admin.patch("/images/os", {"visibility": "private"}, expect=200)
    assert seers() == [True, False, False]


def test_an_image_that_is_shared_stays_its_owners(admin, outsider):
    add_image(admin, "os")
    admin.patch("/images/os", {"shared_with": ["other"]}, expect=200)

    assert outsider.get("/images/os").json()["shared_with"] == []
    assert outsider.items("/image-imports") == []
    outsider.patch("/images/os", {"description": "mine"}, expect=403)
    outsider.delete("/images/os", expect=403)
    assert add_image(outsider, "os", SECOND)["project"] == "other"
    assert admin.get("/images/os").json()["version"] == 1


def test_sharing_needs_an_admin_and_a_public_name_needs_an_operator(
    operator, admin, member, other_project
):
    add_image(member, "os")

    member.patch("/images/os", {"shared_with": ["other"]}, expect=403)
    admin.patch("/images/os", {"shared_with": ["nobody"]}, expect=404)
    admin.patch("/images/os", {"visibility": "shared"}, expect=422)
    admin.patch("/images/os", {"visibility": "public"}, expect=403)
    operator.patch("/images/os", {"visibility": "public"}, expect=200)
    admin.patch("/images/os", {"name": "debian"}, expect=403)
    admin.patch("/images/os", {"name": "os", "description": "Ours."}, expect=200)


def test_nobody_takes_over_a_name_by_sharing_an_image(operator, member, outsider, project):
    publisher = api_as("admin", Project.objects.create(name="publisher"))
    public = add_image(publisher, "os")
    operator.patch(f"/images/{public['id']}", {"visibility": "public"}, expect=200)
    add_image(outsider, "os", SECOND)
    outsider.patch("/images/os", {"shared_with": [project.name]}, expect=200)

    assert str(catalog.pin(project, "os").image_id) == public["id"]

    publisher.patch("/images/os", {"shared_with": [project.name]}, expect=200)
    with pytest.raises(Conflict, match="give its id"):
        catalog.pin(project, "os")

    own = add_image(member, "os")
    assert str(catalog.pin(project, "os").image_id) == own["id"]


def test_deleting_an_image_frees_its_space_and_spares_what_others_share(member, store):
    add_image(member, "kept", FIRST)
    add_image(member, "twin", FIRST)
    kept_bytes = store.bytes_on_disk()
    add_image(member, "gone", SECOND)
    assert store.bytes_on_disk() > kept_bytes + MIB // 8

    member.delete("/images/twin", expect=204)
    member.delete("/images/gone", expect=204)
    reconcile.collect_garbage()

    assert store.bytes_on_disk() < kept_bytes + MIB // 8
    assert exported(member, "kept") == FIRST


def test_an_empty_database_does_not_empty_the_store(member):
    root = add_image(member, "os", FIRST)["root"]
    Image.objects.all().delete()
    Event.objects.all().delete()

    reconcile.collect_garbage()

    assert gateway.read(root, 0, len(FIRST)) == FIRST


def test_a_project_can_be_deleted_once_its_images_are(operator):
    member = api_as("member", Project.objects.create(name="shop"))
    add_image(member, "os", FIRST)
    assert operator.delete("/projects/shop", expect=409).json()["detail"] == "It still has images."

    member.delete("/images/os", expect=204)

    operator.delete("/projects/shop", expect=204)
