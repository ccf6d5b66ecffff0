"""Makes sure that Inductor is measured at its best."""

import os
import shlex
import sys
import tempfile
from pathlib import Path


def link_with_sleef() -> None:
    """Call this before Inductor is imported. It holds for child processes too.

    conda-forge's PyTorch keeps SLEEF in a library of its own. Unless that is linked, Inductor's
    test of the vector instructions fails, and it silently emits scalar code.
    """
    libraries = Path(sys.prefix, "lib")
    # The compiler's path is part of Inductor's keys, so the script stays with its cache.
    folder = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or tempfile.mkdtemp()
    script = Path(folder, "g++-with-sleef")
    if not (libraries / "libsleef.so").exists() or os.environ.get("CXX", "").endswith(script.name):
        return
    link = shlex.join([f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lsleef"])
    text = f'#!/bin/sh\ncase " $* " in *" -shared "*) set -- "$@" {link} ;; esac\nexec g++ "$@"\n'
    if not script.exists() or script.read_text() != text:
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(text)
        script.chmod(0o755)
    os.environ["CXX"] = str(script)


def check_vectorised() -> str:
    """Reads the code that Inductor makes for `exp`, and names the instruction set that it uses."""
    import torch
    from torch._inductor import cpu_vec_isa, utils

    _, sources = utils.run_and_get_code(torch.compile(lambda x: x.exp()), torch.ones(4096))
    if "at::vec::Vectorized<float>::loadu" not in "".join(sources):
        raise SystemExit("Inductor emits scalar code here, so a comparison would flatter Kernary.")
    return str(cpu_vec_isa.pick_vec_isa())
