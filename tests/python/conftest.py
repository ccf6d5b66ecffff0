"""Run these with tools/test, or with build/release/python on PYTHONPATH."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch

import kernary


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU, so this did not run")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNARY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name in ("BUNDLES", "RECORD", "LOG", "REMOTE", "TRUST", "SIGN", "ALLOW_UNSIGNED"):
            patch.delenv(f"KERNARY_{name}", raising=False)
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def adapter():
    """Builds the adapter, unless it is there, as a user would."""
    subprocess.run([sys.executable, "-m", "kernary.torch", "build"], check=True)


@pytest.fixture
def cache():
    """Its counts start at 0, but it shares compiled kernels with the other tests."""
    return kernary.Cache()


@pytest.fixture
def run_python():
    """Runs a program in a new process, which must end cleanly, and gives its output."""

    def run(program, *arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
