from falsework.shell import Noun, Shell

app = Noun("file-host", "The host managers that serve mounts.")


@app.command("list")
def list_file_hosts(shell: Shell) -> None:
    """List the file hosts. Only operators are told more than names and whether they answer."""
    columns = ("name", "reachable", "seen_at", "address", "port", "mount_count", "trouble")
    shell.table(shell.api.list("file-hosts"), *columns)


@app.command("show")
def show_file_host(shell: Shell, host: str) -> None:
    """Show one file host."""
    shell.show(shell.api.get("file-hosts", host))


@app.command("flush")
def flush_file_host(shell: Shell, host: str) -> None:
    """Wait until all the writes that it holds have landed."""
    shell.done(shell.api.post("file-hosts", host, "flush"), f"Flushed {host}.")


@app.command("forget")
def forget_file_host(shell: Shell, host: str) -> None:
    """Forget a host that is gone for good. Writes that it has yet to send may never land."""
    shell.done(shell.api.delete("file-hosts", host), f"Forgot {host}.")
