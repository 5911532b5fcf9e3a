"""Every route, with the least role that may call it and a request that is valid.

It is written by hand and not derived from the routes, so that it is a second opinion on them.
"""

import re
from dataclasses import dataclass
from urllib.parse import urlencode

from harness.keys import public_key

LEAST_ROLES = """
anyone    GET    /health
anyone    GET    /ready
anyone    GET    /version
anyone    GET    /metrics
anyone    GET    /openapi.json
anyone    GET    /auth/methods
anyone    POST   /auth/login
anyone    POST   /auth/logout
anyone    POST   /auth/password
anyone    GET    /auth/oidc/login
anyone    GET    /auth/oidc/callback
anyone    POST   /auth/oidc/handoff
viewer    GET    /caller

viewer    GET    /projects
operator  POST   /projects
viewer    GET    /projects/{project}
admin     PATCH  /projects/{project}
operator  DELETE /projects/{project}
viewer    GET    /projects/{project}/members
viewer    GET    /projects/{project}/members/{user}
admin     PUT    /projects/{project}/members/{user}
admin     DELETE /projects/{project}/members/{user}
viewer    GET    /projects/{project}/quotas
operator  PATCH  /projects/{project}/quotas
operator  GET    /users
operator  POST   /users
operator  GET    /users/{user}
operator  PATCH  /users/{user}
operator  DELETE /users/{user}
viewer    GET    /tokens
admin     POST   /tokens
admin     GET    /tokens/{token}
admin     DELETE /tokens/{token}
viewer    GET    /ssh-keys
member    POST   /ssh-keys
viewer    GET    /ssh-keys/{key}
member    DELETE /ssh-keys/{key}
viewer    GET    /usage
viewer    GET    /usage/export

viewer    GET    /events
viewer    GET    /events/stream
admin     GET    /audit-entries
admin     GET    /webhooks
admin     POST   /webhooks
admin     GET    /webhooks/{webhook}
admin     PATCH  /webhooks/{webhook}
admin     DELETE /webhooks/{webhook}
admin     POST   /webhooks/{webhook}/rotate-secret

viewer    GET    /images
viewer    GET    /images/{image}
member    PATCH  /images/{image}
member    DELETE /images/{image}
viewer    GET    /images/{image}/versions
viewer    GET    /images/{image}/versions/{number}
member    DELETE /images/{image}/versions/{number}
viewer    GET    /images/{image}/versions/{number}/extents
viewer    GET    /images/{image}/versions/{number}/content
viewer    GET    /images/{image}/versions/{number}/files
viewer    GET    /images/{image}/versions/{number}/files/content
viewer    GET    /images/{image}/versions/{number}/diff
viewer    GET    /image-search
viewer    GET    /image-imports
member    POST   /image-imports
viewer    GET    /image-imports/{image_import}
member    PUT    /image-imports/{image_import}/content
member    POST   /image-imports/{image_import}/cancel

viewer    GET    /branches
member    POST   /branches
viewer    GET    /branch-findings
viewer    GET    /branches/{branch}
member    PATCH  /branches/{branch}
member    DELETE /branches/{branch}
member    POST   /branches/{branch}/fork
member    POST   /branches/{branch}/merge
member    POST   /branches/{branch}/roll-back
viewer    GET    /branches/{branch}/versions
viewer    GET    /branches/{branch}/versions/{number}
viewer    GET    /branches/{branch}/versions/{number}/conflicts
viewer    GET    /branches/{branch}/files
viewer    GET    /branches/{branch}/file
member    PUT    /branches/{branch}/file
member    POST   /branches/{branch}/edits
viewer    GET    /branches/{branch}/content
viewer    GET    /branches/{branch}/archive
viewer    GET    /branches/{branch}/changes
viewer    GET    /branches/{branch}/revisions
viewer    GET    /branches/{branch}/acl
member    PUT    /branches/{branch}/acl
viewer    GET    /branches/{branch}/file-acl
member    PUT    /branches/{branch}/file-acl
viewer    GET    /branches/{branch}/version-acl
member    PUT    /branches/{branch}/version-acl
viewer    GET    /branches/{branch}/imports
member    POST   /branches/{branch}/imports
viewer    GET    /branches/{branch}/imports/{branch_import}
member    PUT    /branches/{branch}/imports/{branch_import}/content
member    POST   /branches/{branch}/imports/{branch_import}/cancel

viewer    GET    /views
member    POST   /views
viewer    GET    /views/{view}
member    PATCH  /views/{view}
member    DELETE /views/{view}
member    POST   /views/{view}/flush
member    POST   /views/{view}/snapshot
member    POST   /views/{view}/fork
viewer    GET    /mounts
member    POST   /mounts
viewer    GET    /mounts/{mount}
member    PATCH  /mounts/{mount}
member    DELETE /mounts/{mount}
viewer    GET    /file-hosts
viewer    GET    /file-hosts/{file_host}
operator  POST   /file-hosts/{file_host}/flush
operator  DELETE /file-hosts/{file_host}

operator  GET    /nodes
operator  POST   /nodes
operator  POST   /node-imports
operator  GET    /node-statistics
operator  POST   /node-credentials
operator  GET    /nodes/{node}
operator  PATCH  /nodes/{node}
operator  DELETE /nodes/{node}
operator  POST   /nodes/{node}/verify
operator  POST   /nodes/{node}/commission
operator  POST   /nodes/{node}/adopt
operator  POST   /nodes/{node}/inspect
operator  POST   /nodes/{node}/erase
operator  POST   /nodes/{node}/cancel
operator  POST   /nodes/{node}/retire
operator  PUT    /nodes/{node}/maintenance
operator  DELETE /nodes/{node}/maintenance
operator  GET    /nodes/{node}/bios
operator  PUT    /nodes/{node}/bios
operator  GET    /nodes/{node}/timeline
operator  GET    /nodes/{node}/ports
operator  PUT    /nodes/{node}/ports

operator  GET    /nodes/{node}/trust
operator  PUT    /nodes/{node}/trust
operator  DELETE /nodes/{node}/trust
operator  GET    /approvals
operator  POST   /approvals
operator  GET    /approvals/{approval}
operator  DELETE /approvals/{approval}
operator  GET    /master-key
operator  POST   /master-key/rotate
operator  POST   /master-key/rewrap
operator  GET    /diagnosis
operator  GET    /store/scrub
operator  POST   /store/scrub

viewer    GET    /networks
admin     POST   /networks
viewer    GET    /networks/{network}
admin     PATCH  /networks/{network}
admin     DELETE /networks/{network}
viewer    GET    /subnets
admin     POST   /subnets
viewer    GET    /subnets/{subnet}
admin     PATCH  /subnets/{subnet}
admin     DELETE /subnets/{subnet}
viewer    GET    /addresses
member    POST   /addresses
viewer    GET    /addresses/{address}
member    PATCH  /addresses/{address}
member    DELETE /addresses/{address}
member    POST   /addresses/{address}/attach
member    POST   /addresses/{address}/detach

viewer    GET    /instances
member    POST   /instances
member    POST   /instance-batches
viewer    GET    /instances/{instance}
member    PATCH  /instances/{instance}
member    DELETE /instances/{instance}
member    POST   /instances/{instance}/stop
member    POST   /instances/{instance}/start
member    POST   /instances/{instance}/reboot
member    POST   /instances/{instance}/reinstall
member    POST   /instances/{instance}/rescue
member    POST   /instances/{instance}/unrescue
member    POST   /instances/{instance}/capture
member    POST   /instances/{instance}/encrypt
member    POST   /instances/{instance}/decrypt
member    POST   /instances/{instance}/rekey
member    PATCH  /instances/{instance}/conversion-limits
admin     POST   /instances/{instance}/recovery-kit
operator  POST   /instance-adoptions
operator  POST   /instances/{instance}/disown
viewer    GET    /instances/{instance}/timeline
viewer    GET    /instances/{instance}/samples
member    GET    /instances/{instance}/console-log
viewer    GET    /instance-statistics
member    POST   /instances/{instance}/resize
member    POST   /instances/{instance}/equip
operator  POST   /instances/{instance}/move
member    POST   /instances/{instance}/roll-back
viewer    GET    /instances/{instance}/interfaces
viewer    GET    /instances/{instance}/interfaces/{interface}
admin     PATCH  /instances/{instance}/interfaces/{interface}
viewer    GET    /instances/{instance}/interfaces/{interface}/samples
viewer    GET    /snapshots
member    POST   /snapshots
viewer    GET    /snapshots/{snapshot}
member    DELETE /snapshots/{snapshot}

operator  GET    /hosts
operator  POST   /hosts
operator  GET    /hosts/{host}
operator  PATCH  /hosts/{host}
operator  DELETE /hosts/{host}
operator  POST   /hosts/{host}/token
operator  POST   /hosts/{host}/install
viewer    GET    /services
admin     POST   /services
viewer    GET    /services/{service}
admin     PATCH  /services/{service}
admin     DELETE /services/{service}
admin     POST   /services/{service}/restart
admin     POST   /services/{service}/upgrade
viewer    GET    /policies
admin     POST   /policies
viewer    GET    /policies/{policy}
admin     PATCH  /policies/{policy}
admin     DELETE /policies/{policy}
viewer    GET    /policies/{policy}/verdict
admin     GET    /denials
admin     GET    /denials/{denial}
viewer    GET    /capacity
viewer    GET    /flavors
operator  POST   /flavors
viewer    GET    /flavors/{flavor}
operator  PATCH  /flavors/{flavor}
operator  DELETE /flavors/{flavor}

viewer    GET    /rollouts
member    POST   /rollouts
member    POST   /rollout-previews
viewer    GET    /rollouts/{rollout}
member    DELETE /rollouts/{rollout}
viewer    GET    /rollouts/{rollout}/targets
member    POST   /rollouts/{rollout}/pause
member    POST   /rollouts/{rollout}/resume
member    POST   /rollouts/{rollout}/cancel
"""

NODE = {
    "name": "new",
    "mac": "52:54:00:ff:ff:ff",
    "bmc_address": "https://bmc.example/redfish/v1/Systems/1",
    "bmc_username": "root",
    "bmc_password": "calvin",
}
ROLLOUT = {"name": "new", "image": "{image}", "selection": {"all": True}, "gate": {"kind": "call"}}
BODIES = {
    "POST /projects": {"name": "new"},
    "PUT /projects/{project}/members/{user}": {"role": "admin"},
    "PATCH /projects/{project}/quotas": {"limits": {"ssh_keys": 1}},
    "POST /users": {"name": "new"},
    "POST /tokens": {"role": "viewer"},
    "POST /ssh-keys": {"name": "new", "public_key": public_key()},
    "POST /webhooks": {"name": "new", "url": "https://hooks.example/"},
    "POST /image-imports": {"name": "new", "file_bytes": 1},
    "PUT /image-imports/{image_import}/content": b"x",
    "POST /branches": {"name": "new"},
    "POST /branches/{branch}/fork": {"name": "new"},
    "POST /branches/{branch}/merge": {"source": "{branch}"},
    "POST /branches/{branch}/roll-back": {"to": "1"},
    "PUT /branches/{branch}/file": b"x",
    "POST /branches/{branch}/edits": {"edits": [{"op": "mkdir", "path": "/new"}]},
    "PUT /branches/{branch}/acl": {"acl": []},
    "PUT /branches/{branch}/file-acl": {"acl": [{"principal": "everyone", "rights": "rwc"}]},
    "PUT /branches/{branch}/version-acl": {"acl": []},
    "POST /branches/{branch}/imports": {"format": "tar"},
    "PUT /branches/{branch}/imports/{branch_import}/content": b"x",
    "POST /views": {"name": "new", "attachments": [{"at": "/", "mode": "volatile"}]},
    "POST /views/{view}/snapshot": {"name": "new"},
    "POST /views/{view}/fork": {"name": "new"},
    "POST /mounts": {"name": "new", "view": "{view}"},
    "POST /nodes": NODE,
    "POST /node-imports": f"{','.join(NODE)}\n{','.join(NODE.values())}\n".encode(),
    "POST /node-credentials": {"all": True, "bmc_password": "new"},
    "PUT /nodes/{node}/maintenance": {"reason": "A fan."},
    "PUT /nodes/{node}/bios": {"settings": {"Turbo": "on"}},
    "PUT /nodes/{node}/ports": {"ports": []},
    "PUT /nodes/{node}/trust": {"endorsement_key": "e" * 64},
    "POST /approvals": {"all": True, "measurements": [{"pcr": 0, "digest": "f" * 64}]},
    "POST /networks": {"name": "new"},
    "POST /subnets": {"network": "{network}", "cidr": "2001:db8::/64"},
    "POST /addresses": {"network": "{network}"},
    "POST /addresses/{address}/attach": {"instance_id": "{instance}"},
    "POST /instances": {"name": "new", "image": "{image}"},
    "POST /instance-batches": {"name": "new", "image": "{image}", "count": 1},
    "POST /instances/{instance}/reinstall": {},
    "POST /instances/{instance}/capture": {"image": "new"},
    "POST /instances/{instance}/rescue": {"password": "a rescue password"},
    "POST /instance-adoptions": {"name": "new", "node": "{node}"},
    "POST /flavors": {"name": "new"},
    "POST /instances/{instance}/resize": {"flavor": "{flavor}"},
    "POST /instances/{instance}/equip": {},
    "POST /instances/{instance}/roll-back": {"snapshot": "{snapshot}"},
    "POST /snapshots": {"name": "new", "instance": "{vm}"},
    "POST /hosts": {"name": "new"},
    "POST /hosts/{host}/install": {"node": "{node}", "image": "{image}"},
    "POST /services": {"name": "new", "kind": "file"},
    "POST /policies": {"name": "new"},
    "POST /rollouts": ROLLOUT,
    "POST /rollout-previews": ROLLOUT,
}
"""A PATCH that is not here sends `{}`. Here and in paths, `{noun}` is that specimen's id."""

FILE = {"path": "/specimen"}
QUERIES = {
    "PUT /image-imports/{image_import}/content": {"offset": 0},
    "GET /branch-findings": FILE,
    "GET /branches/{branch}/file": FILE,
    "PUT /branches/{branch}/file": FILE,
    "GET /branches/{branch}/content": FILE,
    "GET /branches/{branch}/revisions": FILE,
    "GET /branches/{branch}/file-acl": FILE,
    "PUT /branches/{branch}/file-acl": FILE,
    "GET /branches/{branch}/version-acl": FILE,
    "PUT /branches/{branch}/version-acl": FILE,
    "PUT /branches/{branch}/imports/{branch_import}/content": {"offset": 0},
    "GET /images/{image}/versions/{number}/files/content": {"path": "/etc/motd"},
    "GET /image-search": {"path": "motd"},
    "GET /policies/{policy}/verdict": {"label": "secret"},
}

SOCKETS = {r"/api/v1/instances/(?P<instance>[^/]+)/console": "serial/test_socket.py"}
"""Each WebSocket's path, and the test that tries it as each kind of caller."""


@dataclass(frozen=True)
class Call:
    role: str
    method: str
    path: str

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def body(self):
        return BODIES.get(str(self), {} if self.method == "PATCH" else None)

    @property
    def nouns(self):
        """The specimens that the request names."""
        return set(re.findall(r"\{(\w+)\}", f"{self.path} {self.body}"))

    def send(self, api, specimens, **query):
        if "/interfaces" in self.path:
            specimens = specimens | {"instance": specimens["vm"]}

        def filled(value):
            return value.format(**specimens) if isinstance(value, str) else value

        body = self.body
        if isinstance(body, dict):
            options = {"json": {key: filled(value) for key, value in body.items()}}
        else:
            options = {"content": body or b""}
        path = f"{filled(self.path)}?{urlencode(QUERIES.get(str(self), {}) | query)}"
        return api.request(self.method, path, **options)


CALLS = [Call(*line.split()) for line in LEAST_ROLES.splitlines() if line]
