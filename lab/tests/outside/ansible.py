"""Real Ansible, with the built collection installed outside the checkout."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

from falsework_lab import programs
from outside import processes

BUILD = programs.REPOSITORY / "build"
# Two writes that only ask: a dry run, and a preview.
QUESTIONS = {"import_nodes", "preview_rollout"}


class Ansible:
    """One working folder. It runs on the lab's networks, so that its tasks can reach guests."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.env = {
            "HOME": str(folder),
            "PWD": str(folder),
            "PATH": os.defpath,
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_INVENTORY_UNPARSED_WARNING": "0",
            "ANSIBLE_LOCALHOST_WARNING": "0",
            "FALSEWORK_URL": lab.centre.environment()["FALSEWORK_URL"],
            "FALSEWORK_TOKEN": lab.variables["FALSEWORK_TOKEN"],
        }
        (archive,) = BUILD.glob("falsework-cloud-*.tar.gz")
        self.run("galaxy", "collection", "install", "--offline", archive)

    @contextmanager
    def start(self, program, *arguments):
        words = (BUILD / "ansible" / "bin" / f"ansible-{program}", *arguments)
        with (self.folder / "output").open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            command = self.lab.inside(*map(str, words))
            with processes.running(command, cwd=self.folder, env=self.env, **streams) as process:
                yield process

    @property
    def output(self):
        """What the latest command has printed."""
        return (self.folder / "output").read_text()

    def run(self, *arguments, fails=False):
        with self.start(*arguments) as process:
            assert bool(process.wait()) == fails, self.output
        return self.output

    def changes(self, *arguments):
        """Runs a playbook, and counts the tasks that have changed something."""
        counts = re.findall(r" changed=(\d+) ", self.run(*arguments))
        assert counts, self.output
        return sum(map(int, counts))

    def tasks(self, tasks, *options, failing=False):
        """Runs each `(module, arguments)` in one playbook, and returns their results."""
        steps = [
            {f"falsework.cloud.{module}": arguments, "register": f"r{i}", "ignore_errors": failing}
            for i, (module, arguments) in enumerate(tasks)
        ]
        results = "{{ [" + ", ".join(step["register"] for step in steps) + "] | to_json }}"
        keep = {"copy": {"content": results, "dest": "results"}, "check_mode": False, "diff": False}
        play = {"hosts": "localhost", "gather_facts": False, "tasks": [*steps, keep]}
        (self.folder / "play.yml").write_text(json.dumps([play], default=str))
        self.run("playbook", "play.yml", *options)
        return json.loads((self.folder / "results").read_text())


def converge(ansible, tasks, secrets=()):
    """Each task would change something, then does, and then has nothing to do."""

    def run(*options):
        latest = ansible.lab.api.get("audit-entries", limit=1)["items"][0]["id"]
        results = ansible.tasks(tasks, "--diff", "-vvv", *options)
        assert not [secret for secret in secrets if secret in ansible.output]
        writes = set()
        for entry in ansible.lab.api.list("audit-entries"):
            if entry["id"] == latest:
                break
            writes.add(entry["operation"])
        changed = [task for task, it in zip(tasks, results, strict=True) if it["changed"]]
        return results, changed, writes - QUESTIONS

    results, changed, writes = run("--check")
    assert (changed, writes) == (tasks, set())
    assert all(result["diff"]["before"] != result["diff"]["after"] for result in results)
    results, changed, writes = run()
    assert changed == tasks
    assert run()[1:] == ([], set())
    return {module: it.get(module, it) for (module, _), it in zip(tasks, results, strict=True)}
