from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from falsework_control.accounts import passwords
from falsework_control.accounts.models import Session, SignInAttempt
from harness.clients import Api
from harness.races import race

PASSWORD = "correct horse battery"


@pytest.fixture
def ada(operator):
    operator.post("/users", {"name": "ada", "password": PASSWORD}, expect=201)
    operator.put("/projects/default/members/ada", {"role": "admin"}, expect=200)


def sign_in(api, password=PASSWORD, name="ada", source="192.0.2.1", **options):
    api.client.defaults["REMOTE_ADDR"] = source
    return api.post("/auth/login", {"username": name, "password": password}, **options)


def test_a_session_reads_by_cookie_and_writes_only_with_its_csrf_token(ada, stranger):
    response = sign_in(stranger, name="ADA", expect=200)
    cookie = response.cookies["falsework_session"]
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
    token = stranger.get("/caller").json()["csrf_token"]
    assert token == response.json()["csrf_token"]

    change = ("/projects/default", {"description": "new"})
    another = sign_in(Api()).json()["csrf_token"]
    for headers in ({}, {"X-CSRF-Token": another}):
        assert stranger.patch(*change, headers=headers, expect=403).json()["code"] == "csrf"
    stranger.patch(*change, headers={"X-CSRF-Token": token}, expect=200)

    stranger.post("/auth/logout", expect=204)
    Api(cookie.value).get("/caller", expect=401)


def test_the_cookie_is_secure_behind_https(ada, stranger, settings):
    settings.PUBLIC_URL = "https://falsework.example"
    assert sign_in(stranger).cookies["falsework_session"]["secure"]


def test_another_site_cannot_sign_anyone_in(ada, stranger, settings):
    sign_in(stranger, headers={"Origin": "https://evil.example"}, expect=403)
    sign_in(stranger, headers={"Origin": settings.PUBLIC_URL}, expect=200)


def test_a_wrong_name_and_a_wrong_password_look_alike(ada, stranger, operator):
    wrong_password = sign_in(stranger, "wrong", expect=401).json()
    assert sign_in(stranger, name="my password", expect=401).json() == wrong_password
    entries = operator.items("/audit-entries", operation="sign_in")
    assert [(entry["actor"], entry["status"]) for entry in entries] == [("", 401), ("ada", 401)]


def test_a_guesser_is_throttled_but_cannot_lock_the_user_out(ada, stranger):
    for _ in range(passwords.MOST_BY_NAME_AND_SOURCE):
        sign_in(stranger, "wrong", source="2001:db8::1", expect=401)
    refusal = sign_in(stranger, source="2001:db8::2", expect=429)
    assert 0 < int(refusal["Retry-After"]) <= 900

    sign_in(stranger, source="192.0.2.7", expect=200)
    SignInAttempt.objects.update(created_at=timezone.now() - passwords.WINDOW)
    sign_in(stranger, source="2001:db8::1", expect=200)


def test_spreading_guesses_over_names_or_sources_is_throttled_too(ada, stranger, monkeypatch):
    monkeypatch.setattr(passwords, "MOST_BY_SOURCE", 3)
    monkeypatch.setattr(passwords, "MOST_BY_NAME", 3)
    by_name = [sign_in(stranger, "x", name=f"user{n}") for n in range(4)]
    by_source = [sign_in(stranger, "x", source=f"198.51.100.{n}") for n in range(4)]
    assert [reply.status_code for reply in by_name + by_source] == [401, 401, 401, 429] * 2


def test_parallel_guesses_gain_nothing(transactional_db, ada):
    statuses = race(12, lambda _: sign_in(Api(), "wrong").status_code)
    assert Counter(statuses) == {401: 5, 429: 7}


@pytest.mark.parametrize("change", [{"password": "another long one"}, {"disabled": True}])
def test_a_change_to_the_account_ends_its_sessions(ada, stranger, operator, change):
    sign_in(stranger, expect=200)
    operator.patch("/users/ada", change, expect=200)
    stranger.get("/caller", expect=401)
    sign_in(stranger, expect=401)


def test_a_session_expires(ada, stranger):
    sign_in(stranger)
    Session.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert stranger.get("/caller", expect=401).json()["code"] == "session-ended"


def test_a_user_without_a_password_cannot_sign_in(operator, stranger):
    sign_in(stranger, "", name="operator", expect=401)


def test_operators_cannot_lock_themselves_out(operator):
    operator.delete("/users/operator", expect=409)
    operator.patch("/users/operator", {"disabled": True}, expect=409)
    operator.patch("/users/operator", {"operator": False}, expect=409)
