from django.utils import timezone

from falsework_control.accounts import passwords
from falsework_control.accounts.models import Session, SignInAttempt
from falsework_control.frame.reconcilers import periodic


@periodic(seconds=600)
def forget_sign_ins() -> None:
    now = timezone.now()
    Session.objects.filter(expires_at__lt=now).delete()
    SignInAttempt.objects.filter(created_at__lt=now - passwords.WINDOW).delete()
