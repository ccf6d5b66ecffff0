"""Building bundles."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from kernary import _core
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
    allow_unsigned: bool = False,
) -> dict[str, Any]:
    """Builds a bundle, and gives its "entries" and "artifacts", and the "compiles" that it took.

    It also lists the bundle's "targets", and the "weights" files that must be shipped beside it.
    `manifest` is a file, the content of a JSON one, or a list of guards. `dir` is the writable
    cache, and the rest are the options of `kernary precompile`.
    """
    return _core.precompile(
        _read(manifest),
        output,
        targets=targets,
        kernels=kernels,
        ignore=ignore,
        jobs=jobs,
        dir=dir,
        shard=None if shard is None else str(shard),
        remote=remote,
        trust=trust,
        sign=sign,
        allow_unsigned=allow_unsigned,
    )


def generalize(recordings: Paths, *, kernels: Paths = ()) -> dict[str, Any]:
    """Gives a manifest for `precompile`, with a symbol for each size that varied."""
    manifest: dict[str, Any] = json.loads(_core.generalize(recordings, kernels))
    return manifest


def _read(manifest: StrPath | Mapping[str, Any] | Iterable[str]) -> _core.Manifest:
    if isinstance(manifest, str | os.PathLike):
        return _core.read_manifest(manifest)
    content = dict(manifest) if isinstance(manifest, Mapping) else {"calls": list(manifest)}
    if isinstance(content.get("kernels"), str | os.PathLike):
        content["kernels"] = [content["kernels"]]
    return _core.parse_manifest(json.dumps(content, indent=1, default=os.fspath))
