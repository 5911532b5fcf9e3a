"""Puts the built console into the wheel, where the source and the tools for it are at hand."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TOOLS = ("make", "npm", "rsync")


class ConsoleHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        repository = Path(self.root).parent
        builder, built = repository / "console" / "build", repository / "build" / "console"
        if version == "editable" or not builder.exists():
            return
        if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
            self.app.display_warning(f"Without {' and '.join(missing)}, the wheel has no console.")
            return
        subprocess.run([builder, built], check=True)
        build_data["force_include"][str(built)] = "falsework_control/console"
