"""Callers of the API, in this process."""

import json as jsonlib
from urllib.parse import urlencode

from django.test import Client

from falsework_control.accounts.credentials import issue_token
from falsework_control.accounts.models import Membership, User
from falsework_control.accounts.roles import Role


class Api:
    """`api.post("/nodes", {...}, expect=201)` gives the response. Other keywords: the query."""

    def __init__(self, token=None, prefix="/api/v1", user=None):
        self.token, self.prefix, self.user = token, prefix, user
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def twin(self):
        """The same caller, for another thread."""
        return Api(self.token, self.prefix, self.user)

    def request(
        self, method, path, /, json=None, *, content=b"", headers=None, expect=None, **query
    ):
        response = self.client.generic(
            method,
            self.prefix + path + (f"?{urlencode(query, doseq=True)}" if query else ""),
            content if json is None else jsonlib.dumps(json),
            "application/octet-stream" if json is None else "application/json",
            headers=headers,
        )
        assert expect in (None, response.status_code), (response.status_code, response.content)
        return response

    def get(self, path, /, **options):
        return self.request("GET", path, **options)

    def post(self, path, /, json=None, **options):
        return self.request("POST", path, json, **options)

    def put(self, path, /, json=None, **options):
        return self.request("PUT", path, json, **options)

    def patch(self, path, /, json=None, **options):
        return self.request("PATCH", path, json, **options)

    def delete(self, path, /, **options):
        return self.request("DELETE", path, **options)

    def items(self, path, /, **query):
        return self.get(path, expect=200, **query).json()["items"]


def api_as(role, project=None, name=None):
    """A new user with that role, and a token."""
    role = Role(role)
    name = name or (f"{project.name}-{role}" if project else role.value)
    user = User.objects.create(name=name, operator=role is Role.OPERATOR)
    if project:
        Membership.objects.create(user=user, project=project, role=role)
    return Api(issue_token(user, role, project)[1], user=user)
