from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("master-key", "The key that disks' keys are stored under. For operators.")


@app.command()
def show(shell: Shell) -> None:
    """Show the master key in use, and how many disk keys are still under earlier ones."""
    shell.show(state := shell.api.get("master-key"))
    if faults := [f"{name}: {cause}" for name, cause in state["unreadable"].items()]:
        raise FalseworkError(" ".join(["Some disk keys cannot be opened.", *faults]))


@app.command()
def rotate(shell: Shell) -> None:
    """Have Vault make a new version of its key, and rewrap."""
    shell.api.post("master-key", "rotate")
    rewrap(shell)


@app.command()
def rewrap(shell: Shell) -> None:
    """Put every disk key under the present master key. No node is touched."""
    while (state := shell.api.post("master-key", "rewrap"))["stale_keys"]:
        shell.say(f"{state['stale_keys']} keys to go.")
    shell.done(state, f"Every key is under {state['name']}.")
