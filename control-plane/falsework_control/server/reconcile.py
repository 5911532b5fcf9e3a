from django.utils import timezone

from falsework_control.frame.models import Reply
from falsework_control.frame.reconcilers import periodic
from falsework_control.server import idempotency


@periodic(seconds=600)
def forget_old_replies() -> None:
    Reply.objects.filter(created_at__lt=timezone.now() - idempotency.LIFETIME).delete()
