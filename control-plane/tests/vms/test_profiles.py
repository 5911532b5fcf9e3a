from harness.store import MIB, add_image, disk

CHUNK = 64 << 10


def profile(vms, name):
    host, volume = vms.place(name)
    return host.api, f"/host/profiles/{volume}"


def test_a_new_version_inherits_the_chunks_that_it_has_not_changed(vms, admin):
    vms.add_host()
    vms.running("first")
    api, path = profile(vms, "first")
    assert api.get(path, expect=200).json()["runs"] == []
    api.post(path, {"version": 1, "runs": [[16, 4], [0, 1], [63, 9]]}, expect=200)

    changed = bytearray(disk())
    changed[MIB + CHUNK] ^= 1
    add_image(admin, "debian", bytes(changed))
    vms.running("second")

    api, path = profile(vms, "second")
    assert api.get(path, expect=200).json()["runs"] == [[16, 1], [18, 2], [0, 1], [63, 1]]


def test_a_host_has_no_say_in_the_profile_of_anothers_volume(vms):
    own = vms.add_host()
    vms.running()
    _, path = profile(vms, "web")
    other = vms.add_host()
    other.api.post(path, {"version": 1, "runs": [[1, 1]]}, expect=200)
    own.api.post(path, {"version": 1, "runs": [[2, 1]]}, expect=200)
    assert own.api.get(path).json()["runs"] == [[2, 1]]
    assert other.api.get(path).json()["runs"] == []
