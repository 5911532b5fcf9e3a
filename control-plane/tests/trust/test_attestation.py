"""Who gets a disk's key, and what the others are told."""

import base64
import json
import random

import pytest
from cryptography.exceptions import InvalidTag
from tpm2_pytss import TSS2_Exception

from falsework_control.trust import attestation
from trust.preboot import VMM, text

STAGE_ENDED = b"Falsework: the pre-boot stage has ended"


@pytest.fixture
def machine(site):
    return site.encrypted().boot()


@pytest.fixture
def trust(operator):
    return lambda node="node-1": operator.get(f"/nodes/{node}/trust", expect=200).json()


def refusal(orders):
    assert orders.keys() == {"version", "verb", "reason"}
    return orders["reason"]


def test_a_good_boot_gets_a_key_that_only_its_recipient_opens(site, machine, trust):
    wrapped = machine.ask()["key"]

    kit = site.act("recovery-kit", expect=200)
    assert machine.unwrap(wrapped) == machine.key == bytes.fromhex(kit["key"])
    with pytest.raises(InvalidTag):
        machine.boot().unwrap(wrapped)
    shown = trust()
    assert (shown["trust"], shown["endorsement_key"]) == ("trusted", machine.tpm.fingerprint)
    assert shown["attested_at"]
    assert shown["events"][-1]["description"] == "http://192.0.2.1/vmm.efi?token=..."


def test_a_changed_binary_gets_no_key_until_ours_is_booted_again(site, machine, trust):
    reason = refusal(machine.boot(binary=VMM + b"!").ask())

    assert f"not an approved VMM: PCR 4, {machine.tpm.log[-1]['digest'][:16]}" in reason
    assert (trust()["trust"], trust()["unapproved"]) == ("untrusted", [])
    assert site.show()["warning"]["message"] == reason

    assert machine.unwrap(machine.boot().ask()["key"]) == machine.key
    assert (trust()["trust"], site.show()["warning"]) == ("trusted", None)


def test_a_program_that_ran_first_cannot_hide_behind_our_digest(machine):
    ours = machine.tpm.log[-1]["digest"]
    machine.boot(binary=VMM + b"!").tpm.extend(4, VMM[:152] + VMM[156:232] + VMM[240:], "VMM")
    assert machine.tpm.log[-1]["digest"] == ours

    assert "ran code that is not approved: PCR 4" in refusal(machine.ask())


def test_a_quote_is_good_once_and_a_replay_says_nothing_against_the_node(machine, trust, operator):
    evidence = machine.evidence()
    assert machine.send(evidence)["key"]

    assert "no open challenge, so it is replayed" in refusal(machine.send(evidence))
    machine.send(machine.tpm.identity)
    assert "no open challenge, so it is replayed" in refusal(machine.send(evidence))
    fresh = machine.evidence()["nonce"]
    assert "another nonce" in refusal(machine.send(evidence | {"nonce": fresh}))

    assert trust()["trust"] == "trusted"
    types = [event["type"] for event in operator.items("/nodes/node-1/timeline")]
    assert types.count("node.evidence-refused") == 2


def test_a_challenge_expires(machine, monkeypatch):
    monkeypatch.setattr(attestation, "CHALLENGE_SECONDS", -1)
    assert "no open challenge" in refusal(machine.ask())


def test_a_quote_binds_the_recipient_and_the_aoe_server(machine):
    swapped = machine.evidence() | {"recipient": "09".ljust(64, "0")}
    assert "another nonce, key or AoE server" in refusal(machine.send(swapped))
    misled = machine.evidence(server_key=b"x" * 32)
    assert "another nonce, key or AoE server" in refusal(machine.send(misled))


def test_nothing_is_wrapped_to_a_key_that_everybody_has(machine):
    machine.recipient = bytes(32)
    assert "The recipient key is malformed." in refusal(machine.ask())


def test_another_nodes_tpm_gets_no_key_however_it_is_shown(site, machine, trust):
    own, other = machine.tpm, site.encrypted("db").boot().tpm

    assert "not the one that is enrolled" in refusal(machine.send(other.identity))
    assert trust()["presented_key"] == other.fingerprint

    mixed = own.identity | {"attestation_key": other.identity["attestation_key"]}
    challenge = machine.send(mixed)
    for tpm in (own, other):
        with pytest.raises(TSS2_Exception):
            tpm.activate(challenge)

    nonce = own.activate(machine.send(own.identity))
    machine.tpm = other
    assert "not signed by this node's TPM" in refusal(machine.send(machine.evidence(nonce)))
    assert (trust()["trust"], trust("node-2")["trust"]) == ("untrusted", "trusted")


def test_the_running_guest_gets_no_key_whatever_it_does_to_the_log(machine):
    before = list(machine.tpm.log)
    machine.tpm.extend(4, STAGE_ENDED)
    assert "by the running OS" in refusal(machine.ask())

    trimmed = machine.evidence() | {"events": before}
    assert "log does not lead to the quoted PCRs" in refusal(machine.send(trimmed))

    machine.tpm.extend(4, VMM[:152] + VMM[156:232] + VMM[240:], "VMM")
    assert "by the running OS" in refusal(machine.ask())


def test_a_log_that_does_not_replay_is_not_shown_as_evidence(machine, trust):
    log = machine.tpm.log
    for change in ({"events": log[1:]}, {"events": log[::-1]}, {"events": []}, {"locality": 3}):
        assert "log does not lead" in refusal(machine.send(machine.evidence() | change))
        assert (trust()["trust"], trust()["events"]) == ("untrusted", [])


@pytest.mark.parametrize("pcrs", ["sha256:0,2", "sha256:0,2,16", "sha1:0,2,4"])
def test_a_quote_of_other_pcrs_is_refused(machine, pcrs):
    assert "not of PCRs 0, 2 and 4" in refusal(machine.send(machine.evidence(pcrs=pcrs)))


def test_a_signature_must_name_the_hash_that_it_is_checked_by(machine):
    evidence = machine.evidence()
    signature = bytearray(base64.b64decode(evidence["signature"]))
    signature[3] = 0x04  # SHA-1
    assert "not over SHA-256" in refusal(machine.send(evidence | {"signature": text(signature)}))


def test_a_key_that_would_sign_anything_is_not_challenged(machine):
    machine.tpm.api.flush_context(machine.tpm.signer)
    machine.tpm.make_signer("fixedtpm|fixedparent|sensitivedataorigin|userwithauth|sign")
    assert "not a restricted one" in refusal(machine.send(machine.tpm.identity))


def test_a_tpm_that_is_missing_or_broken_is_named(machine):
    assert "enrolled TPM is missing" in refusal(machine.send(None))
    failure = {"step": "failed", "message": "the TPM does not answer"}
    assert "no evidence: the TPM does not answer." in refusal(machine.send(failure))


def test_a_new_instance_is_not_filled_on_a_node_that_booted_another_binary(site, trust):
    orders = site.deploying().boot(binary=VMM + b"!").ask()

    assert (orders["verb"], trust()["endorsement_key"]) == ("stop", None)
    assert "not enrolled" in refusal(orders)


def damaged(chance, value):
    """Never the same bytes."""
    data = bytearray(base64.b64decode(value))
    at = chance.randrange(len(data))
    match chance.randrange(5):
        case 0:
            del data[at:]
        case 1:
            data[at:at] = chance.randbytes(chance.choice((1, 2, 300, 3000)))
        case 2:
            data[at] ^= chance.randrange(1, 256)
        case _:
            data[at] ^= 1 << chance.randrange(8)
    return text(data)


JUNK = (None, -1, 1 << 70, "", "\0\ud800", "=", "f" * 64, [], [{}], [{"pcr": 5}], {"a": 1})


@pytest.mark.parametrize("rounds", [100, pytest.param(1500, marks=pytest.mark.long)])
def test_damaged_evidence_gets_neither_a_key_nor_a_crash(machine, rounds):
    chance = random.Random(rounds)
    for _ in range(rounds):
        evidence = machine.evidence()
        field = chance.choice(("nonce", "quote", "signature"))
        if chance.random() < 0.75:
            evidence[field] = damaged(chance, evidence[field])
        else:
            field = chance.choice((field, "step", "recipient", "locality", "events"))
            evidence[field] = chance.choice(JUNK)
        answer = machine.send(evidence, expect=None)
        assert answer.get("verb") == "wait" or answer.get("status") == 422, json.dumps(evidence)

        field = chance.choice(("endorsement_key", "attestation_key"))
        identity = machine.tpm.identity | {field: damaged(chance, machine.tpm.identity[field])}
        answer = machine.send(identity, expect=None)
        assert answer.get("verb") in ("wait", "attest") or answer.get("status") == 422, identity
    assert machine.unwrap(machine.ask()["key"]) == machine.key
