import json
import subprocess
import sys
import threading
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from falsework_control.accounts import egress, oidc
from falsework_control.accounts.models import User
from falsework_control.frame.problems import Unauthenticated
from harness import identity_provider, servers


@pytest.fixture(scope="module")
def provider_url(_api_port):
    port = servers.free_port()
    callback = f"http://127.0.0.1:{_api_port}{oidc.CALLBACK_PATH}"
    command = [sys.executable, "-P", identity_provider.__file__, str(port), callback]
    with servers.running(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def browser(provider_url, live_url, project, other_project, settings):
    """Gives a browser that is signed in at the provider."""
    settings.OIDC_ISSUER = f"{provider_url}/o"
    settings.OIDC_CLIENT_ID = identity_provider.CLIENT_ID
    settings.OIDC_CLIENT_SECRET = identity_provider.CLIENT_SECRET
    settings.OIDC_ROLES = ["ops=operator", "dev=default:member", "lead=default:admin"]
    settings.OIDC_ROLES += ["dev=other:viewer"]

    def signed_in(subject, **claims):
        client = httpx.Client(
            base_url=f"{live_url}/api/v1",
            follow_redirects=True,
            timeout=60,
            verify=egress.system_tls(),
        )
        claims = json.dumps({"preferred_username": subject, **claims})
        client.get(f"{provider_url}/become", params={"name": subject, "claims": claims})
        return client

    return signed_in


def sign_in(client):
    return client.get("/auth/oidc/login", params={"next": "/api/v1/caller"}).json()


def roles(caller):
    return {project["name"]: project["role"] for project in caller["projects"]}


def test_roles_follow_groups_at_each_sign_in(browser, operator):
    caller = sign_in(browser("ada", groups=["dev", "lead"]))
    assert (caller["user"], caller["operator"]) == ("ada", False)
    assert roles(caller) == {"default": "admin", "other": "viewer"}

    operator.put("/projects/other/members/ada", {"role": "member"}, expect=200)
    caller = sign_in(browser("ada", groups=["ops"]))
    assert caller["operator"]
    assert roles(caller) == {"other": "member"}

    assert not sign_in(browser("ada", groups=[]))["operator"]
    assert len(operator.items("/audit-entries", operation="finish_oidc", actor="ada")) == 3


def test_who_is_turned_away(browser, operator):
    assert sign_in(browser("eve", groups=["sales"]))["code"] == "no-role"
    landing = browser("eve").get("/auth/oidc/login", headers={"Accept": "text/html"}).url
    assert landing.raw_path == b"/login?error=no-role"
    assert not User.objects.filter(name="eve").exists()

    impostor = browser("mal", preferred_username="Operator", groups=["dev"])
    assert sign_in(impostor)["code"] == "name-taken"

    sign_in(browser("bob", groups=["dev"]))
    operator.patch("/users/bob", {"disabled": True}, expect=200)
    assert sign_in(browser("bob", groups=["dev"]))["code"] == "disabled"


def test_groups_may_be_nested_in_the_claims(browser, settings):
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    assert sign_in(browser("kim", realm_access={"roles": ["ops"]}))["operator"]


def test_an_answer_serves_one_browser_once(browser):
    ada = browser("ada", groups=["dev"])
    to_provider = ada.get("/auth/oidc/login", follow_redirects=False).headers["location"]
    callback = ada.get(to_provider, follow_redirects=False).headers["location"]
    flow = {"Cookie": f"falsework_oidc={ada.cookies['falsework_oidc']}"}

    another = browser("bob", groups=["dev"])
    another.get("/auth/oidc/login", follow_redirects=False)
    assert another.get(callback).json()["code"] == "oidc-failed"

    assert ada.get(callback, follow_redirects=False).status_code == 302
    assert "invalid_grant" in ada.get(callback, headers=flow).json()["detail"]


def test_a_misconfigured_provider_is_named(browser, settings):
    settings.OIDC_CLIENT_SECRET = "wrong"
    assert "invalid_client" in sign_in(browser("ada", groups=["dev"]))["detail"]
    settings.OIDC_ISSUER += "/nothing"
    assert sign_in(browser("ada", groups=["dev"]))["code"] == "unavailable"


def test_the_command_signs_in_through_the_browser(browser, falsework, monkeypatch):
    def use(client):
        def visit(url):
            threading.Thread(target=client.get, args=[url]).start()

        monkeypatch.setattr("webbrowser.open", visit)

    use(browser("ada", groups=["dev"]))
    falsework("login", "--oidc", token=None)
    assert falsework("whoami", "--json", token=None)["user"] == "ada"

    use(browser("eve", groups=[]))
    assert "None of your groups" in falsework("login", "--oidc", token=None, status=1).stderr


@pytest.mark.parametrize("path", ["//evil.example", "/\\evil.example", "https://evil.example"])
def test_a_sign_in_never_ends_at_another_site(stranger, path):
    stranger.get("/auth/oidc/login", next=path, expect=422)


KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


@pytest.mark.parametrize(
    ("changes", "key", "algorithm"),
    [
        ({"iss": "another"}, KEY, "ES256"),
        ({"aud": "another"}, KEY, "ES256"),
        ({"azp": "another"}, KEY, "ES256"),
        ({"nonce": "another"}, KEY, "ES256"),
        ({"exp": 1}, KEY, "ES256"),
        ({}, OTHER_KEY, "ES256"),
        ({}, None, "none"),
        ({}, "a shared secret that is long enough", "HS256"),
    ],
)
def test_an_id_token_must_be_right_in_every_part(changes, key, algorithm, settings):
    settings.OIDC_CLIENT_ID = "us"
    now = int(time.time())
    claims = {"iss": "them", "aud": "us", "sub": "1", "nonce": "n", "iat": now, "exp": now + 600}
    keys = {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)]}

    assert oidc.verified_claims(jwt.encode(claims, KEY, "ES256"), keys, "them", "n") == claims
    with pytest.raises(Unauthenticated):
        oidc.verified_claims(jwt.encode(claims | changes, key, algorithm), keys, "them", "n")
