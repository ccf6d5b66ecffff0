"""Building bundles, through the `kernary` command."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kernary.__main__ import COMMAND
from kernary._errors import Error
from kernary._values import Paths, StrPath


def precompile(
    manifest: StrPath | Mapping[str, Any] | Iterable[str],
    output: StrPath,
    *,
    targets: str | Iterable[str] = (),
    kernels: Paths = (),
    ignore: str | Iterable[str] = (),
    jobs: int | None = None,
    dir: StrPath | None = None,
    shard: str | None = None,
    remote: str | None = None,
    trust: Paths = (),
    sign: StrPath | None = None,
) -> dict[str, int]:
    """Builds a bundle, and gives its "entries" and "artifacts", and the "compiles" that it took.

    `manifest` is a file, the content of a JSON one, or a list of guards. `dir` is the writable
    cache, and the rest are the options of `kernary precompile`.
    """
    options = [
        *_options("output", output),
        *_options("target", targets),
        *_options("kernels", kernels),
        *_options("ignore", ignore),
        *_options("jobs", () if jobs is None else str(jobs)),
        *_options("cache", () if dir is None else dir),
        *_options("shard", () if shard is None else str(shard)),
        *_options("trust", trust),
    ]
    if sign == "":
        raise Error("the path of a secret key is empty")
    # Other users can read a command's words, but not its environment.
    secrets = {"KERNARY_REMOTE": remote, "KERNARY_SIGN": sign}
    settings = {name: os.fspath(value) for name, value in secrets.items() if value}
    if isinstance(manifest, str | os.PathLike):
        return _run("precompile", options, [manifest], **settings)
    content = dict(manifest) if isinstance(manifest, Mapping) else {"calls": list(manifest)}
    # In a file these would be relative to the file, and here they are to the working folder.
    options += _options("kernels", content.pop("kernels", ()))
    with tempfile.TemporaryDirectory(prefix="kernary-") as folder:
        path = Path(folder, "manifest.json")
        path.write_text(json.dumps(content, indent=1), encoding="utf-8")
        return _run("precompile", options, [path], **settings)


def generalize(recordings: Paths, *, kernels: Paths = ()) -> dict[str, Any]:
    """Gives a manifest for `precompile`, with a symbol for each size that varied."""
    return _run("generalize", _options("kernels", kernels), _several(recordings))


def _several(values: Paths) -> list[StrPath]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _options(name: str, values: Paths) -> list[str]:
    return [f"--{name}={os.fspath(value)}" for value in _several(values)]


def _run(command: str, options: list[str], files: list[StrPath], **settings: str) -> dict[str, Any]:
    words = [COMMAND, command, "--json", *options, *(os.path.abspath(file) for file in files)]
    done = subprocess.run(
        words,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        env=os.environ | settings,
    )
    if done.returncode != 0:
        said = done.stderr.strip().removeprefix("kernary: ")
        raise Error(said or f"kernary {command} ended with status {done.returncode}")
    sys.stderr.write(done.stderr)
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer
