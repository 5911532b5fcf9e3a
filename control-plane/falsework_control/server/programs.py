"""The entry points of falsework-api, -worker, -serial and -manage."""

import asyncio
import os
import sys
import tempfile
from importlib.metadata import version
from typing import Any

import django
import uvicorn
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from falsework_control.backups import marker
from falsework_control.server import memory

SHORTEST_SECRET_KEY = 32


def _configure(*required: str) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "falsework_control.settings"
    try:
        from falsework_control import settings as values
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    if missing := [f"FALSEWORK_{name}" for name in required if not getattr(values, name)]:
        sys.exit(f"Set {' and '.join(missing)}; see docs/configuration.md.")
    if 0 < len(values.SECRET_KEY) < SHORTEST_SECRET_KEY:
        sys.exit(f"FALSEWORK_SECRET_KEY must have at least {SHORTEST_SECRET_KEY} characters.")


def _set_up_pooled() -> None:
    """For a program whose work moves between threads, which then share a pool of connections."""
    options: Any = settings.DATABASES["default"]["OPTIONS"]
    options["pool"] = {
        "min_size": 1,
        "max_size": settings.DATABASE_CONNECTIONS,
        "timeout": 20,
        # Else its pauses would keep doubling, and outlast the outage by minutes.
        "reconnect_timeout": 5,
    }
    memory.share_one_heap()
    django.setup()


def pooled_application() -> Any:
    _set_up_pooled()
    from falsework_control.server import asgi

    application = asgi.application()
    memory.settle()
    return application


def api() -> None:
    _introduce("api")
    _configure("SECRET_KEY", "REDIS_URL")
    host, _, port = settings.API_LISTEN.rpartition(":")
    if not (host and port.isdigit()):
        sys.exit("FALSEWORK_API_LISTEN must be HOST:PORT.")
    marker.exit_if_set(wait=False)
    with tempfile.TemporaryDirectory(prefix="falsework-metrics-") as folder:
        if settings.API_PROCESSES > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _listen(host, port)


def _listen(host: str, port: str) -> None:
    uvicorn.run(
        f"{__name__}:pooled_application",
        factory=True,
        host=host.strip("[]"),
        port=int(port),
        workers=settings.API_PROCESSES,
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )


def _introduce(program: str) -> None:
    """`falsework doctor` asks PostgreSQL who is connected."""
    os.environ["PGAPPNAME"] = f"falsework-{program} {version('falsework-control')}"


def worker() -> None:
    _introduce("worker")
    _configure("SECRET_KEY", "REDIS_URL")
    memory.share_one_heap()
    django.setup()
    from falsework_control.frame.worker import serve

    marker.exit_if_set(wait=True)
    memory.settle()
    serve()


def serial() -> None:
    _introduce("serial")
    _configure("SECRET_KEY", "REDIS_URL")
    _set_up_pooled()
    from falsework_control.serial.recorder import Recorder

    asyncio.run(Recorder().run())


def manage() -> None:
    _configure()
    execute_from_command_line()
