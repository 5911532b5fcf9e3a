"""Instances for a rollout to work on. Their addresses are loopback ones, and so are the probes."""

from datetime import timedelta

from django.db.models import F

from falsework_control.instances import readiness
from falsework_control.instances.models import Conversion, Deployment
from falsework_control.rollouts.models import Target
from harness.cloud import Cloud
from harness.fleet import add_image


class Estate(Cloud):
    """web-1, web-2 and so on run `debian`, one in each rack given. There is also `next`."""

    def __init__(self, fleet, api, racks, **options):
        super().__init__(fleet, api, cidr="127.0.0.0/24", **options)
        self.next = add_image("next")
        self.names = [f"web-{number}" for number, _ in enumerate(racks, 1)]
        for name, rack in zip(self.names, racks, strict=True):
            fleet.add(f"under-{name}", rack=rack, hardware_has={"tpm": True})
            self.create(name, tags=["web"])
        self.broken = set()
        self.run(lambda: all(server.orders for server in fleet.servers.values()))

    def wish(self, **body):
        usual = {"name": "up", "image": "next", "selection": {"all": True}, "force": True}
        return {**usual, "gate": {"kind": "call"}, **body}

    def roll(self, expect=201, **body):
        return self.api.post("/rollouts", self.wish(**body), expect=expect).json()

    def ask(self, action, expect=200, **body):
        return self.api.post(f"/rollouts/up/{action}", body, expect=expect).json()

    @property
    def rollout(self):
        return self.api.get("/rollouts/up", expect=200).json()

    @property
    def targets(self):
        return {each["name"]: each for each in self.api.items("/rollouts/up/targets")}

    @property
    def states(self):
        return list(Target.objects.order_by("name").values_list("state", flat=True))

    @property
    def reinstalls(self):
        """How often each disk has been overwritten since the first time."""
        return [len(set(server.fills)) - 1 for server in self.fleet.servers.values()]

    def run(self, until):
        """Every guest that is not in `broken` calls its ready URL once it has started."""

        def holds():
            self.fleet.start_vmms()
            started = Deployment.objects.filter(started_at__isnull=False, ready_at=None)
            for deployment in started.exclude(instance__name__in=self.broken):
                readiness.call_ready(None, readiness.url(deployment).rpartition("/")[2])
            return until()

        self.settle(until=holds)

    def run_out(self):
        """Runs until the rollout pauses or ends."""
        self.run(lambda: self.rollout["state"] != "running")
        return self.rollout

    def leave_vmms(self):
        for server in self.fleet.servers.values():
            server.report("bare-metal")
        self.settle()

    def convert_all(self):
        """As `run_out`, and each conversion ends once its server has passed the gate."""

        def has_stopped():
            for name in Target.objects.filter(state="converting").values_list("name", flat=True):
                if Conversion.objects.filter(deployment__instance__name=name).exists():
                    self.server(name).finish_conversion()
            return self.rollout["state"] != "running"

        self.run(has_stopped)
        return self.rollout

    def age_checks(self, seconds):
        times = ("checking_since", "passing_since")
        Target.objects.update(**{time: F(time) - timedelta(seconds=seconds) for time in times})

    def time_out(self, name):
        """Lets an instance's gate run out."""
        self.run(lambda: self.targets[name]["state"] == "checking")
        self.age_checks(900)
        self.run(lambda: self.targets[name]["state"] == "failed")
