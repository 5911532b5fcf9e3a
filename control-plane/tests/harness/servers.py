"""Throw-away servers, on Unix sockets or loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn


def wait_for(condition, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, stop=signal.SIGTERM, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.send_signal(stop)
        process.wait()


@contextmanager
def postgres():
    """Yields the folder of the socket. The superuser is `falsework`."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = (debian[-1] if debian else Path(shutil.which("initdb"))).parent
    # PostgreSQL refuses to run as root.
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="falsework-pg-", dir="/tmp") as folder:
        if owner:
            shutil.chown(folder, **owner)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **owner}
        create = ["-U", "falsework", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", "-D", "data", *create], check=True, **options)
        serve = [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder, "-N", "300"]
        with running(serve, signal.SIGQUIT, stderr=subprocess.DEVNULL, **options):
            ready = [programs / "pg_isready", "-q", "-h", folder, "-U", "falsework"]
            wait_for(lambda: subprocess.run(ready).returncode == 0)
            yield folder


@contextmanager
def redis():
    """Yields its URL."""
    with tempfile.TemporaryDirectory(prefix="falsework-redis-", dir="/tmp") as folder:
        path = Path(folder, "socket")
        serve = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
        with running(serve, cwd=folder, stdout=subprocess.DEVNULL):
            wait_for(path.exists)
            yield f"unix://{path}"


@contextmanager
def asgi_server(application, **options):
    """Serves in a thread of this process, and yields the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(
            application, lifespan="off", log_config=None, timeout_graceful_shutdown=1, **options
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
