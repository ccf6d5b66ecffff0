import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import kernary

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.mark.usefixtures("adapter")
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    assert len(examples) >= 5
    exec("\n".join(examples), {"__name__": __name__})


def test_the_readmes_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (MANUAL.parents[1] / "README.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), names)
    assert names["y"].ravel().tolist() == pytest.approx([1 / 3] * 6)

    commands = re.search(
        r"^```sh\n(kernary precompile embed.*?)^```", text, re.MULTILINE | re.DOTALL
    )
    programs = Path(kernary.__file__).parent / "bin"
    subprocess.run(["/bin/sh", "-ec", f'PATH="$0"\n{commands[1]}', programs], check=True)
    expected = names["model"](names["ids"]).detach().numpy()
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)
