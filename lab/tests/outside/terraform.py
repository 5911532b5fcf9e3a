"""Real Terraform and OpenTofu, with the provider installed as the manual says."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from falsework_lab import programs
from outside import processes

EXAMPLES = programs.REPOSITORY / "terraform" / "examples"
CONFIGURATIONS = Path(__file__).parents[1] / "as_code"
TOOLS = ("terraform", pytest.param("tofu", marks=pytest.mark.long))


class Terraform:
    """One working folder. It runs on the lab's networks, so that it can probe guests."""

    def __init__(self, tool, lab, parent, source, **variables):
        self.program, self.lab = programs.REPOSITORY / "build" / "tools" / tool, lab
        self.variables = variables
        home = Path(tempfile.mkdtemp(dir=parent))
        self.folder = shutil.copytree(source, home / "work")
        (home / "empty.tfrc").touch()
        self.env = {
            "HOME": str(home),
            "TF_CLI_CONFIG_FILE": str(home / "empty.tfrc"),
            "CHECKPOINT_DISABLE": "1",
            "FALSEWORK_URL": lab.centre.environment()["FALSEWORK_URL"],
            "FALSEWORK_TOKEN": lab.variables["FALSEWORK_TOKEN"],
        }
        install = programs.REPOSITORY / "terraform" / "scripts" / "install"
        programs.run(str(install), programs.find("terraform-provider-falsework"), env=self.env)
        self.run("init")

    def start(self, command, *arguments):
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(self.variables, default=str))
        words = self.lab.inside(str(self.program), command, "-no-color", *arguments)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return processes.running(
            words, cwd=self.folder, env=self.env, text=True, stderr=subprocess.STDOUT, **streams
        )

    def run(self, *arguments, fails=False):
        with self.start(*arguments) as process:
            output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        # Errors are wrapped to the terminal's width.
        return " ".join(output.split()) if fails else output

    def _changes(self, *arguments):
        messages = map(json.loads, self.run(*arguments, "-json").splitlines())
        changes = [each["change"] for each in messages if each["type"] == "planned_change"]
        return {
            change["resource"]["addr"].removeprefix("falsework_"): change["action"]
            for change in changes
            if change["action"] != "read"
        }

    def plan(self, **variables):
        """The action for each resource that would change. The variables count only here."""
        kept, self.variables = self.variables, self.variables | variables
        try:
            return self._changes("plan")
        finally:
            self.variables = kept

    def apply(self, **variables):
        """The action for each resource that has changed."""
        self.variables |= variables
        return self._changes("apply", "-auto-approve")

    def destroy(self):
        return self._changes("destroy", "-auto-approve")

    def plan_imports(self, ids):
        """Has the next apply import each resource, given as `KIND.NAME`."""
        blocks = [{"to": f"falsework_{address}", "id": id_} for address, id_ in ids.items()]
        (self.folder / "imports.tf.json").write_text(json.dumps({"import": blocks}))

    @property
    def _stored(self):
        return json.loads((self.folder / "terraform.tfstate").read_text())

    @property
    def state(self):
        """The attributes of each resource's first instance, by `KIND.NAME`."""
        return {
            f"{each['type'].removeprefix('falsework_')}.{each['name']}": first["attributes"]
            for each in self._stored["resources"]
            if each["mode"] == "managed"
            for first in each["instances"][:1]
        }

    def output(self, name):
        return self._stored["outputs"][name]["value"]
