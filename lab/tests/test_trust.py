"""Real boots with a software TPM: who gets a key, and who is told why not."""

import hashlib
import json
from contextlib import contextmanager

import httpx
import pytest
from outside import guest_tpm, keys, secure_boot, tiny
from outside.server import DEADLINE
from outside.site import small
from tpm2_pytss import ESYS_TR, TSS2_Exception

from falsework_lab import programs
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

STAGE_ENDED = b"Falsework: the pre-boot stage has ended"
# One that is too long for the compiler to spell out in instructions.
MESSAGE = b"a message to or from the TPM is malformed"


def agents_client(lab):
    """A client that stands where the AoE server does."""
    token = lab.centre.environment()["FALSEWORK_AGENT_TOKEN"]
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{lab.plan.url}/agent/v1/", headers=headers, trust_env=False)


def petitions(capture):
    """The requests for orders that the AoE server has passed on."""
    text, decoder = capture.read_text("latin-1"), json.JSONDecoder()
    requests = text.split("/orders HTTP/1.1")[1:]
    return [decoder.raw_decode(request, request.index('{"'))[0] for request in requests]


@contextmanager
def replaced(server, path, other):
    """Until the block ends, the node is off and on again with `other` in place of `path`."""
    centre, kept = server.lab.centre, path.with_name("kept")
    centre.power(server.node.name, "off")
    path.rename(kept)
    other.rename(path)
    centre.power(server.node.name, "on")
    yield
    centre.power(server.node.name, "off")
    path.rename(other)
    kept.rename(path)


def check_refused(server, cause):
    wait_for("the node to say why it waits", lambda: cause in server.console, DEADLINE)
    node = server.lab.api.get("nodes", server.node.name)
    assert (node["trust"], server.svm()) == ("untrusted", [False])
    assert cause in node["trust_reason"]


def test_only_our_binary_on_the_enrolled_tpm_earns_the_key_and_only_before_the_os(
    own_site, tmp_path
):
    site = own_site()
    lab, hardware = site.lab, small(disk_mib=160, tpm=True)
    node, neighbour = site.add_node(hardware), lab.rack(hardware)
    lab.enrol(neighbour, inspect=True)
    with keys.capturing(lab, tmp_path / "capture"):
        server = site.deploy(node, "--encrypt")
        server.wait_until("encrypted")
    written = tiny.write_file(server, "/root/secret")
    identity, evidence = petitions(tmp_path / "capture")[:2]
    halves = keys.halves(server.kit(tmp_path / "kit"))

    with agents_client(lab) as client:
        (export,) = (
            it for it in client.get("exports").json()["exports"] if it["mac"] == node.mac(0)
        )

        def ask(attestation):
            petition = identity | {"attestation": attestation}
            orders = client.post(f"exports/{export['id']}/orders", json=petition).json()
            assert orders["verb"] in ("attest", "wait")
            return orders

        assert "replayed" in ask(evidence["attestation"])["reason"]
        ask(identity["attestation"])
        assert "replayed" in ask(evidence["attestation"])["reason"]

        log, registers = guest_tpm.event_log(server), guest_tpm.registers(server, 4)
        assert len(registers) > 1
        for bank, value in registers.items():
            digests = [event[bank] for pcr, event in log if pcr == 4]
            assert hashlib.new(bank, STAGE_ENDED).digest() in digests
            assert guest_tpm.replay(bank, digests) == value

        guest = guest_tpm.Prover(server)
        with pytest.raises(TSS2_Exception):
            guest.tpm.pcr_reset(ESYS_TR.PCR4)
        server_key = bytes.fromhex(lab.centre.environment()["FALSEWORK_AOE_PUBLIC_KEY"])
        honest = guest.evidence(ask(guest.identity), server_key, log)
        assert "by the running OS" in ask(honest)["reason"]
        as_at_boot = {"events": evidence["attestation"]["events"]}
        doctored = guest.evidence(ask(guest.identity), server_key, log) | as_at_boot
        assert "does not lead to the quoted PCRs" in ask(doctored)["reason"]

    served = lab.plan.state("boot") / "http" / "falsework-vmm.efi"
    changed = served.with_name("changed")
    changed.write_bytes(served.read_bytes().replace(MESSAGE, MESSAGE.upper()))
    assert changed.read_bytes() != served.read_bytes()
    for path, other, cause in (
        (served, changed, "is not an approved VMM"),
        (node.tpm_state, neighbour.tpm_state, "is not the one that is enrolled"),
    ):
        with replaced(server, path, other):
            check_refused(server, cause)
            memory = server.memory()
            assert not any(half in memory for half in halves)

    lab.centre.power(node.name, "on")
    assert tiny.read_files(server, written) == written
    assert lab.api.get("nodes", node.name)["trust"] == "trusted"


def test_a_binary_signed_by_the_operator_boots_under_secure_boot(own_site, tmp_path):
    signer, unsigned = secure_boot.Signer(tmp_path), programs.PRODUCT / "falsework-vmm.efi"
    signed = signer.sign(unsigned, tmp_path / "falsework-vmm.efi")
    site = own_site(settings={"FALSEWORK_VMM_FILE": str(signed)})
    hardware = small(disk_mib=160, tpm=True, secure_boot=True)
    node = site.lab.rack(hardware)
    signer.enforce_on(node)
    site.lab.enrol(node, boot_method="virtual-media")

    server = site.deploy(node, "--encrypt", image=signer.sign_tiny())
    server.wait_until("encrypted")
    assert server.svm() == [True]
    assert "Secure boot enabled" in server.sh("dmesg")
    assert site.lab.api.get("nodes", node.name)["trust"] == "trusted"
