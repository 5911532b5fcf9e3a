"""Other people's file system test suites, built from their crates into the cache."""

import os

from falsework_lab import cache, programs

VERSIONS = {"fsx": "0.3.2", "pjdfstest": "0.2.2"}
TARGET = "x86_64-unknown-linux-gnu"
# The guest has no libraries.
BUILD = {"RUSTFLAGS": "-C target-feature=+crt-static", "CARGO_PROFILE_RELEASE_OPT_LEVEL": "1"}


def program(name):
    crate = f"{name}@{VERSIONS[name]}"

    def make(output):
        root = output.with_name("root")
        options = ("--locked", "--target", TARGET, "--root", root)
        programs.run(
            "cargo", "install", *options, crate, env={**os.environ, **BUILD}, cwd=root.parent
        )
        (root / "bin" / name).rename(output)

    return cache.cached(name, [crate, *BUILD.values()], make)
