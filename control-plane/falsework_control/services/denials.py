"""Says why a policy decides as it does, and keeps what a file service has refused."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.utils import timezone

from falsework_control.events.models import AuditEntry
from falsework_control.events.timeline import record
from falsework_control.services.documents import DenialReport
from falsework_control.services.models import Denial, Link, Policy, Service


@dataclass(frozen=True)
class Verdict:
    label: str
    access: str
    measurement: str | None
    level: int
    needed_level: int | None

    @classmethod
    def of(cls, policy: Policy, label: str, access: str, measurement: str | None) -> "Verdict":
        needed = (policy.rule_for(label) or {}).get(access)
        return cls(label, access, measurement, policy.level_of(measurement), needed)

    @property
    def allowed(self) -> bool:
        return self.needed_level is not None and self.level >= self.needed_level

    @property
    def reason(self) -> str:
        if self.needed_level is None:
            return f"The policy lets nobody {self.access} what is labelled {self.label}."
        rule = f"To {self.access} what is labelled {self.label} takes level {self.needed_level}."
        if self.measurement is None:
            return f"{rule} The client has no measurement, so it has level 0."
        boot = f"The client's boot, {self.measurement[:12]},"
        if self.level == 0:
            return f"{rule} {boot} is not one that the policy trusts, so it has level 0."
        return f"{rule} {boot} has level {self.level}."


def keep(service: Service, link: Link | None, said: DenialReport) -> None:
    """As a denial, an event and an entry of the audit log."""
    verdict = Verdict(said.label, said.access, said.measurement, said.level, said.needed)
    denial = Denial.objects.create(
        id=said.id,
        created_at=min(datetime.fromtimestamp(said.unix_seconds, UTC), timezone.now()),
        project=service.project,
        service_id=service.id,
        service=service.name,
        instance_id=link.machine_id if link else None,
        instance=link.client_name if link else "",
        policy=service.policy.name if service.policy else "",
        reason=verdict.reason,
        **vars(verdict) | {"measurement": said.measurement or ""},
        **said.model_dump(include={"tag", "path", "count"}),
    )
    client = denial.instance or "a former client"
    # The whole project sees events, so this names no path.
    record(service, "denied", f"It refused {client}. {denial.reason}", denial_id=denial.id)
    AuditEntry.objects.create(
        project_id=service.project_id,
        actor=f"instance:{denial.instance}"[:63],
        operation=f"{said.access}_labelled_file",
        path=f"{said.tag}:{said.path}"[:1000],
        status=403,
        code="untrusted",
        resource_id=service.id,
        resource_name=service.name,
    )


def forget_old() -> None:
    oldest = timezone.now() - timedelta(days=settings.AUDIT_DAYS)
    Denial.objects.filter(created_at__lt=oldest).delete()
