import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.mark.usefixtures("adapter")
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    assert len(examples) >= 5
    exec("\n".join(examples), {"__name__": __name__})


def test_the_readmes_example_runs():
    text = (MANUAL.parents[1] / "README.md").read_text()
    names = {}
    exec(re.search(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1], names)
    assert names["y"].ravel().tolist() == pytest.approx([1 / 3] * 6)
