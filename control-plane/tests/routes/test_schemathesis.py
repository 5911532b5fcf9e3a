"""Schemathesis finds no server error, and no reply outside the spec."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from wsgiref.simple_server import ServerHandler, WSGIRequestHandler, make_server

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections

from routes.specimens import undone

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
SHORT_URLS = f'hooks = "{Path(__file__).with_name("short_urls.py")}"'


class Quiet(WSGIRequestHandler):
    def handle(self):
        """As the original, which would itself refuse a URL of over 64 KiB, such as a bad cursor."""
        self.raw_requestline = self.rfile.readline()
        if self.parse_request():
            handler = ServerHandler(self.rfile, self.wfile, sys.stderr, self.get_environ())
            handler.request_handler = self
            handler.run(self.server.get_app())

    def log_message(self, *_):
        pass


@contextmanager
def keeping_connections():
    signals = (request_started, request_finished)
    for signal in signals:
        signal.disconnect(close_old_connections)
    try:
        yield
    finally:
        for signal in signals:
            signal.connect(close_old_connections)


def undoing(environ, start_response):
    with undone():
        return list(WSGIHandler()(environ, start_response))


@pytest.fixture
def schemathesis(tmp_path):
    def run(url, api, parameters, *options, config=""):
        lines = [f"{json.dumps(name)} = {json.dumps(value)}" for name, value in parameters.items()]
        (tmp_path / "schemathesis.toml").write_text("\n".join([config, "[parameters]", *lines]))
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{url}/api/v1/openapi.json", "--checks", CHECKS, "--seed", "1"]
        command += ["--header", f"Authorization: Bearer {api.token}", "--max-redirects", "0"]
        command += ["--suppress-health-check", "all", "--request-timeout", "120", "--no-shrink"]
        return subprocess.run(
            [*command, *options], cwd=tmp_path, capture_output=True, text=True, env={}
        )

    return run


@pytest.mark.parametrize(
    ("role", "phases", "examples"),
    [
        ("operator", "fuzzing", 5),
        pytest.param("operator", "coverage,fuzzing", 60, marks=pytest.mark.long),
        pytest.param("admin", "fuzzing", 30, marks=pytest.mark.long),
    ],
)
@pytest.mark.timeout(7200)
def test_on_real_resources(role, phases, examples, collection, schemathesis, request):
    """Each request is undone, so that even the last one finds something to act on."""
    parameters = {f"path.{noun}": value for noun, value in collection.add().items()}
    parameters["query.project"] = "default"
    api = request.getfixturevalue(role)
    options = ["--phases", phases, "--max-examples", str(examples)]
    # The stream needs the ASGI server, which the next test has.
    options += ["--exclude-operation-id", "stream_events"]
    results = []
    with make_server("127.0.0.1", 0, undoing, handler_class=Quiet) as server, keeping_connections():

        def drive():
            try:
                url = f"http://127.0.0.1:{server.server_port}"
                results.append(schemathesis(url, api, parameters, *options))
            finally:
                server.shutdown()

        # Requests are served on this thread, whose transaction holds the specimens.
        threading.Thread(target=drive).start()
        server.serve_forever()
    assert results[0].returncode == 0, results[0].stdout + results[0].stderr


@pytest.mark.long
@pytest.mark.timeout(7200)
def test_in_sequences_on_the_real_server(live_url, collection, operator, schemathesis):
    collection.add()

    def passes(*options):
        options = ("--max-examples", "20", *options)
        result = schemathesis(live_url, operator, {"query.seconds": 0}, *options, config=SHORT_URLS)
        assert result.returncode == 0, result.stdout + result.stderr

    # The spec types the stream as a whole, and Schemathesis would hold each event to that type.
    stream = ["--include-operation-id", "stream_events"]
    passes("--phases", "fuzzing", *stream, "--exclude-checks", "response_schema_conformance")
    # It would revoke the token that it runs with.
    rest = ["--exclude-operation-id", "revoke_token", "--exclude-operation-id", "stream_events"]
    passes("--phases", "fuzzing,stateful", *rest)
