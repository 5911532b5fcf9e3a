import re
import uuid

import pytest
from django.urls import URLResolver, get_resolver

from falsework_control.accounts.roles import Role
from falsework_control.server import asgi
from falsework_control.server.manners import ROUTES
from harness.clients import Api
from routes.catalog import CALLS, SOCKETS
from routes.specimens import COMMON, HIDDEN, undone

GUARDED = [call for call in CALLS if call.role != "anyone"]
REFUSALS = (403, 404)


def test_every_route_gives_each_caller_its_due(
    collection, stranger, viewer, member, admin, operator, outsider, agent
):
    specimens = collection.add()
    private = {noun: value for noun, value in specimens.items() if noun not in COMMON}
    imaginary = specimens | dict.fromkeys(private, str(uuid.uuid4()))
    insiders = dict(zip(Role, (viewer, member, admin, operator), strict=True))

    def answer(call, api, ids=specimens, **query):
        with undone():
            reply = call.send(api, ids, **query)
            # The event stream has no end; its own tests show what it lets through.
            text = "" if getattr(reply, "is_async", False) else reply.getvalue().decode("latin-1")
        assert HIDDEN not in text
        assert api is operator or "bmc-specimen" not in text
        return reply.status_code, text

    def check(call):
        for nobody in (stranger, Api(agent.token)):
            assert answer(call, nobody)[0] == 401

        for role, api in insiders.items():
            status, text = answer(call, api)
            if role.covers(Role(call.role)):
                # That it passes here shows that the others are refused for who they are.
                assert status < 300 or status == 409, (role, text)
            else:
                assert status in REFUSALS, (role, text)

        assert answer(call, outsider, project="default")[0] in REFUSALS
        status, text = answer(call, outsider)
        if call.role == "operator":
            assert status == 403
        elif call.nouns - COMMON:
            assert status == 404
            assert without_ids(text) == without_ids(answer(call, outsider, imaginary)[1])
        else:
            assert "specimen" not in text
        if status < 300:
            assert [noun for noun, value in private.items() if value in text] == []

    for call in GUARDED:
        try:
            check(call)
        except AssertionError as error:
            error.add_note(f"The route is {call}.")
            raise


def without_ids(text):
    return re.sub(r"[0-9a-f-]{36}", "", text)


def served(patterns, prefix="/"):
    """The paths that Django really serves, however they were declared."""
    for pattern in patterns:
        path = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(pattern.pattern))
        if isinstance(pattern, URLResolver):
            yield from served(pattern.url_patterns, path)
        else:
            yield path


def test_no_route_is_left_out():
    assert {(call.method, call.path) for call in CALLS} == set(ROUTES), "Mend routes/catalog.py."
    paths = {path for path in served(get_resolver().url_patterns) if path.startswith("/api/")}
    assert paths == {f"/api/v1{call.path}" for call in CALLS}
    assert set(asgi.WEBSOCKETS) == set(SOCKETS)


def test_only_the_documented_routes_are_public():
    public = {key for key, route in ROUTES.items() if route.policy.public}
    assert public == {(call.method, call.path) for call in CALLS if call.role == "anyone"}


@pytest.mark.parametrize("path", [p for p in served(get_resolver().url_patterns) if "/agent/" in p])
def test_the_agents_routes_take_no_other_credentials(path, operator):
    path = re.sub(r"\{\w+\}", str(uuid.uuid4()), path)
    for api in (Api(prefix=""), Api(operator.token, prefix="")):
        assert {api.get(path).status_code, api.post(path, {}).status_code} - {405} == {401}
