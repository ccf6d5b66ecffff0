"""Prints the licences of all that a release embeds.

Usage: notices.py ENVIRONMENT PACKAGE...
"""

import json
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[2]


def conda_notices(environment: Path, names: list[str]) -> Iterator[tuple[str, list[Path]]]:
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    by_name = {record["name"]: record for record in records}
    for name in names:
        record = by_name[name]
        folder = Path(record["extracted_package_dir"], "info", "licenses")
        title = f"{name} {record['version']} ({record['license']})"
        yield title, sorted(path for path in folder.rglob("*") if path.is_file())


def other_notices() -> Iterator[tuple[str, list[Path]]]:
    files = distribution("nanobind").files or []
    yield "nanobind", [Path(file.locate()) for file in files if "LICENSE" in file.name]
    yield "DLPack", [ROOT / "third_party/dlpack/LICENSE"]


def main() -> None:
    print("Kernary's binaries embed the following. LLVM's licence also covers the headers of Clang")
    print("and libc++. A build with no compilers has none of LLVM, Clang, LLD or those headers.")
    print("Parts of libstdc++ and libgcc are included under the GCC Runtime Library Exception.")
    for title, files in [*conda_notices(Path(sys.argv[1]), sys.argv[2:]), *other_notices()]:
        # Those two licences ask nothing of a binary.
        if not files and not title.endswith(("(blessing)", "(BSL-1.0)")):
            sys.exit(f"no licence was found for {title}")
        print(f"\n{'=' * 80}\n{title}\n{'=' * 80}")
        for file in files:
            print(file.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
