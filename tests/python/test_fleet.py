import socket
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest

import kernary


@pytest.fixture
def remote():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        number = str(port.getsockname()[1])
        words = ["redis-server", "--bind", "127.0.0.1", "--port", number, "--save", ""]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert any("Ready to accept" in line for line in server.stdout)
                yield f"redis://127.0.0.1:{number}?timeout=60s"
            finally:
                server.kill()


@pytest.fixture
def keys(tmp_path):
    subprocess.run([sys.executable, "-m", "kernary", "keygen", tmp_path / "ours"], check=True)
    return tmp_path / "ours.key", tmp_path / "ours.pub"


def test_a_program_that_just_ends_has_uploaded_its_signed_kernel(
    remote, keys, run_python, tmp_path
):
    program = """
        import sys, kernary, numpy
        cache = kernary.Cache(sys.argv[1], remote=sys.argv[2], sign=sys.argv[3])
        cache.op("neg")(numpy.ones(3))
    """
    run_python(program, tmp_path / "first", remote, keys[0])
    cache = kernary.Cache(tmp_path / "second", on_miss="error", remote=remote, trust=keys[1])
    assert cache.op("neg")(np.arange(3.0)).tolist() == [0, -1, -2]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pools_worker_has_uploaded_its_entries_when_it_is_killed(remote, method, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(f"""
import multiprocessing, kernary, numpy, socket
cache = kernary.Cache({str(tmp_path / "first")!r}, remote={remote!r}, allow_unsigned=True)

def work():
    cache.op("neg")(numpy.ones(1))
    # The server now holds writes back, so that a queued upload would still be waiting at the end.
    with socket.create_connection(("127.0.0.1", {urlsplit(remote).port})) as server:
        server.sendall(b"CLIENT PAUSE 500 WRITE\\r\\n")
        server.recv(5)
    for size in (2, 3):
        cache.op("neg")(numpy.ones(size))

if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        pool.apply(work)
""")
    subprocess.run([sys.executable, program], check=True, timeout=300)
    second = kernary.Cache(tmp_path / "second", remote=remote, allow_unsigned=True)
    assert second.explain("neg(f64[3])").hit


def test_a_remote_needs_a_key_or_consent(remote, tmp_path):
    with pytest.raises(kernary.Error, match="allow_unsigned"):
        kernary.Cache(remote=remote)
    with pytest.raises(kernary.Error, match="allow_unsigned"):
        kernary.precompile(["neg(f64[N])"], tmp_path / "bundle", remote=remote)
    options = {"remote": remote, "allow_unsigned": True}
    built = [
        kernary.precompile(["neg(f64[N])"], tmp_path / "bundle", dir=tmp_path / name, **options)
        for name in ("first", "second")
    ]
    assert [each["compiles"] for each in built] == [1, 0]


def test_only_a_signed_bundle_is_trusted(keys, tmp_path):
    secret, public = keys
    kernary.precompile(["neg(f64[N])"], tmp_path / "signed", sign=secret)
    kernary.precompile(["neg(f64[N])"], tmp_path / "plain")
    cache = kernary.Cache(bundles=tmp_path / "signed", on_miss="error", trust=public.read_text())
    assert cache.op("neg")(np.ones(2)).tolist() == [-1, -1]
    with pytest.raises(kernary.Error, match="unsigned"):
        kernary.Cache(bundles=tmp_path / "plain", trust=[public])


def test_shards_share_out_the_artifacts(tmp_path):
    calls = ["neg(f64[N])", "abs(f64[N])"]
    parts = [kernary.precompile(calls, tmp_path / "part", shard=f"{i}/2") for i in (1, 2)]
    assert [part["artifacts"] for part in parts] == [1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"remote": "http://:hunter2@host"}, "redis://"),
        ({"trust": ""}, "empty"),
        ({"sign": ""}, "empty"),
        ({"cache_size": 0}, "more than 0"),
        ({"cache_size": True}, "500M"),
        ({"bundles": "redis://:hunter2@host"}, "cannot open"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(kernary.Error, match=cause) as raised:
        kernary.Cache(**options)
    assert "hunter2" not in str(raised.value)
