"""A tenant's short way of saying things, over a `Fleet`."""

from datetime import timedelta

from django.db.models import F

from falsework_control.instances.models import Deployment, Instance
from harness import workflows
from harness.fleet import add_image, add_network


def _settle(until=None):
    assert workflows.settle(rounds=60, until=until or (lambda: False))
    assert until is None or until()


class Cloud:
    """Has the image `debian` and a default network."""

    def __init__(self, fleet, api, settle=_settle, cidr="192.0.2.0/24"):
        self.fleet, self.api, self.settle = fleet, api, settle
        fleet.reset()
        self.image = add_image()
        self.network = add_network(cidr)

    def create(self, name="web", expect=201, **body):
        return self.api.post(
            "/instances", {"name": name, "image": "debian", **body}, expect=expect
        ).json()

    def show(self, name="web"):
        return self.api.get(f"/instances/{name}", expect=200).json()

    def act(self, action, name="web", expect=202, **body):
        return self.api.post(f"/instances/{name}/{action}", body or None, expect=expect).json()

    def events(self, name="web"):
        return [event["type"].removeprefix("instance.") for event in self.timeline(name)]

    def timeline(self, name="web"):
        return self.api.items(f"/instances/{name}/timeline")

    def server(self, name="web"):
        return self.fleet.servers[self.show(name)["node"]]

    def reach(self, state, name="web"):
        """Lets workers and VMMs run until the instance is in that state, and at rest."""

        def has_arrived():
            self.fleet.start_vmms()
            return self.show(name)["state"] == state

        self.settle(until=has_arrived)
        self.settle()
        return self.show(name)

    def booted(self, name="web"):
        """The instance's server, as its VMM is about to ask for orders."""
        server = self.server(name)
        self.settle(until=lambda: server.is_starting_vmm)
        return server

    def streaming(self, name="web", **body):
        self.create(name, **body)
        self.reach("running", name)
        return self.server(name)

    def on_bare_metal(self, name="web", **body):
        server = self.streaming(name, **body)
        server.report("devirtualizing")
        server.report("bare-metal")
        self.settle()
        return server

    def pass_time(self, **span):
        """Makes all that has happened to instances that much older."""
        for model in (Instance, Deployment):
            times = [field.name for field in model._meta.fields if field.name.endswith("_at")]
            model.objects.update(**{time: F(time) - timedelta(**span) for time in times})
