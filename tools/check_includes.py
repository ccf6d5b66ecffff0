"""Checks that no source file relies on the others in its unity batch, by parsing each one alone.

Usage: python3 tools/check_includes.py BUILD_FOLDER
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILER = ["clang++-19", "-std=c++20", "-fsyntax-only", "-w"]


def commands(build: Path) -> list[list[str]]:
    """One for each of the project's files that shares a batch."""
    found = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        batch = Path(entry["file"])
        if batch.parent.name != "Unity":
            continue
        command = entry["command"].replace(" -isystem ", " -isystem")
        flags = [word for word in shlex.split(command) if word.startswith(("-D", "-I", "-isystem"))]
        for source in re.findall(r'#include "(.*)"', batch.read_text()):
            if Path(source).is_relative_to(ROOT) and "site-packages" not in source:
                found.append([*COMPILER, *flags, source])
    return found


def main(build: str) -> int:
    parses = commands(Path(build))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(status != 0 for status in pool.map(subprocess.call, parses))
    print(f"{len(parses)} files were parsed alone, and {failures} failed")
    return int(failures > 0 or not parses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
