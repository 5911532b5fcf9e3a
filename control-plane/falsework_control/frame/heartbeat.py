"""A sign of life for a health check, from a program that listens on no port."""

from pathlib import Path

from django.conf import settings


def beat() -> None:
    if settings.HEARTBEAT:
        Path(settings.HEARTBEAT).touch()
