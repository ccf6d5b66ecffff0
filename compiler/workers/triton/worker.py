"""The program that compiles Triton kernels. compiler/driver/protocol.h says how it is spoken to.

    "describe", the text of each launch as JSON, (path, content)...
    "compile", target, what compiler/triton/lowering.cpp wrote, (path, content)...

The first file is the kernel file, and the rest are the modules beside it that it imports.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import linecache
import os
import re
import select
import socket
import struct
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

OLDEST_TRITON = (3, 6)
OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")
# What Kernary's launches lack, by the field of Triton's metadata that asks for it.
UNSUPPORTED = {
    "global_scratch_size": "global scratch memory, as tl.make_tensor_descriptor does on this GPU",
    "profile_scratch_size": "scratch memory for profiling",
    "launch_cooperative_grid": "a cooperative launch",
    "launch_pdl": "programmatic dependent launch",
}
SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}
SETTINGS = ("TRITON_", "MLIR_", "LLVM_", "NVPTX_", "PTXAS_", "DISABLE_", "USE_IR_LOC")
LIST_MARK = b"KRNYLIST"


class RefusalError(Exception):
    """Its message is all that the user needs."""


@functools.cache
def load_triton() -> Any:
    advice = "`pip install triton` there, or set KERNARY_TRITON_PYTHON to a Python that has it"
    try:
        import triton
    except ImportError as error:
        raise RefusalError(f"{sys.executable} cannot import triton ({error}): {advice}") from None
    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < OLDEST_TRITON:
        raise RefusalError(f"Triton {triton.__version__} is too old: Kernary needs 3.6 or later")
    return triton


def import_kernel_file(files: dict[str, str]) -> ModuleType:
    """Python and Triton read the driver's copies, which are what it hashed."""
    load_triton()
    for name, content in files.items():
        linecache.cache[name] = (len(content), None, content.splitlines(keepends=True), name)
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code
    loader.get_code = lambda self, name: (
        compile(files[self.path], self.path, "exec", dont_inherit=True)
        if self.path in files
        else get_code(self, name)
    )
    path = Path(next(iter(files)))
    sys.path.insert(0, str(path.parent))
    # As a package, so that relative imports work too.
    package = sys.modules["kernel_folder"] = ModuleType("kernel_folder")
    package.__path__ = [str(path.parent)]
    specification: Any = importlib.util.spec_from_file_location("kernel_folder.kernel_file", path)
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def look_up(module: ModuleType, name: str) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise RefusalError(f"{name} is not in the declaration or in the kernel file") from None


def layers_of(module: ModuleType, name: str) -> tuple[Any, list[Any], list[str]]:
    """Gives a kernel's function, its autotune configurations, and what its heuristics set."""
    runtime, kernel = load_triton().runtime, look_up(module, name)
    configs, heuristics = [], []
    while not isinstance(kernel, runtime.JITFunction):
        if isinstance(kernel, runtime.Autotuner):
            if kernel.early_config_prune:
                raise RefusalError(f"{name} has early_config_prune, which needs Python at launch")
            configs = list(kernel.configs)
        elif isinstance(kernel, runtime.Heuristics):
            heuristics += kernel.values
        else:
            raise RefusalError(f"{name} is not a @triton.jit function")
        kernel = kernel.fn
    if any(config.pre_hook for config in configs) or kernel.pre_run_hooks:
        raise RefusalError(f"{name} has a pre_hook, which needs Python at each launch")
    return kernel, configs, heuristics


def numbers_in(values: dict[str, Any]) -> dict[str, int | None]:
    plain = {name: getattr(value, "value", value) for name, value in values.items()}
    return {name: int(value) if isinstance(value, int) else None for name, value in plain.items()}


def constants_in(module: ModuleType, call: str) -> Iterator[str]:
    """What each name among a launch's arguments means in the kernel file, if anything."""
    triton = load_triton()
    plain = (int, float, str, tuple, triton.language.constexpr, triton.language.dtype)
    for name in re.findall(r"[A-Za-z_][\w.]*", call.partition("(")[2]):
        with contextlib.suppress(RefusalError):
            value = look_up(module, name)
            if isinstance(value, triton.runtime.JITFunction):
                yield f"{name}={value.cache_key}"
            elif isinstance(value, plain):
                yield f"{name}={value!r}"


def describe(module: ModuleType, calls: list[str]) -> bytes:
    triton, kernels = load_triton(), {}
    versions = [triton.__version__, Path(__file__).read_text()]
    for call in calls:
        name = call.partition("(")[0].strip()
        versions += constants_in(module, call)
        function, configs, heuristics = layers_of(module, name)
        defaults = {each.name: each.default for each in function.params if each.has_default}
        kernels[name] = {
            "parameters": [
                {
                    "name": each.name,
                    "is_constexpr": each.is_constexpr,
                    "type": each.annotation_type,
                    "specializes": not each.do_not_specialize,
                    "specializes_on_alignment": not each.do_not_specialize_on_alignment,
                }
                for each in function.params
            ],
            "defaults": numbers_in(defaults),
            "configs": [numbers_in(config.kwargs) for config in configs],
            "heuristics": heuristics,
        }
        # The key covers each function that it calls, wherever that is, and their constants.
        versions += [function.cache_key, *map(str, configs), str(defaults)]
        versions += sorted(
            f"{key[0]}={value[0]}" for key, value in function.used_global_vals.items()
        )
    text = re.sub(r" at 0x[0-9a-f]+", "", json.dumps(versions))
    identity = hashlib.blake2b(text.encode(), digest_size=32).hexdigest()
    return json.dumps({"identity": identity, "kernels": kernels}).encode()


def value_of(module: ModuleType, constant: Any) -> Any:
    if not isinstance(constant, dict):
        return constant
    if "dtype" in constant:
        name = re.sub(r"^u(?=\d\d|8)", "uint", re.sub(r"^i|^u(?=1$)", "int", constant["dtype"]))
        return load_triton().language.dtype(name)
    return look_up(module, constant["name"])


def compile_kernel(module: ModuleType, level: int, wanted: dict[str, Any]) -> Any:
    triton, name = load_triton(), wanted["kernel"]
    function, configs, _ = layers_of(module, name)
    settings = {each.name: each.default for each in function.params if each.has_default}
    settings |= configs[wanted["config"]].all_kwargs() if configs else {}
    for key, constant in wanted["constants"].items():
        if key not in function.arg_names and key not in OPTIONS:
            raise RefusalError(f"{name} has no parameter {key}, and the options are {OPTIONS}")
        settings[key] = value_of(module, constant)
    if settings.get("num_ctas", 1) != 1:
        raise RefusalError(f"{name} has num_ctas above 1, and Kernary launches no clusters")
    signature = {each: wanted["types"].get(each, "constexpr") for each in function.arg_names}
    source = triton.compiler.ASTSource(
        function,
        signature,
        {each: settings[each] for each, kind in signature.items() if kind == "constexpr"},
        {(function.arg_names.index(each),): [["tt.divisibility", 16]] for each in wanted["by_16"]},
    )
    options = {key: value for key, value in settings.items() if key in OPTIONS}
    target = triton.backends.compiler.GPUTarget("cuda", level, 32)
    kernel = triton.compile(source, target, options | {"debug": bool(function.debug)})
    for field, feature in UNSUPPORTED.items():
        if getattr(kernel.metadata, field, None):
            raise RefusalError(f"{name} needs {feature}, which Kernary cannot launch")
    if kernel.metadata.shared > 1024 * SHARED_KIB.get(level, 227):
        raise RefusalError(
            f"{name} needs {kernel.metadata.shared} bytes of shared memory, and this target has "
            f"{SHARED_KIB.get(level, 227)} KiB: use smaller blocks or fewer stages"
        )
    return kernel


def count_parameters(kernel: Any, wanted: dict[str, Any]) -> int:
    """Triton adds scratch pointers, whose number has changed between versions. They stay null."""
    declared = kernel.asm["ptx"].partition(".entry")[2].partition(")")[0]
    widths = [max(int(bits) // 8, 1) for bits in re.findall(r"\.param\s+\.[a-z]+(\d+)", declared)]
    given = wanted["bytes"]
    if widths != given + [8] * (len(widths) - len(given)):
        raise RefusalError(f"this Triton gives {wanted['kernel']} parameters of {widths} bytes")
    return len(widths)


def compile_image(module: ModuleType, target: str, kernels: list[dict[str, Any]]) -> bytes:
    """docs/formats.md describes the result."""
    image, listed = b"", {}
    for wanted in kernels:
        kernel = compile_kernel(module, int(re.findall(r"\d+", target)[0]), wanted)
        code = kernel.asm["cubin"] if target.startswith("sm_") else kernel.asm["ptx"].encode()
        listed[wanted["function"]] = {
            "symbol": kernel.metadata.name,
            "offset": len(image),
            "bytes": len(code),
            "threads": 32 * kernel.metadata.num_warps,
            "shared_bytes": kernel.metadata.shared,
            "parameters": count_parameters(kernel, wanted),
        }
        image += code + bytes(64 - len(code) % 64)
    text = json.dumps(listed).encode()
    return image + text + struct.pack("<Q", len(text)) + LIST_MARK


def diagnostics(error: BaseException, files: dict[str, str]) -> str:
    """Triton counts lines from a function's `def`, so they are placed in their files here."""
    if isinstance(error, RefusalError):
        return str(error)
    lines = []
    frames = traceback.extract_tb(error.__traceback__)
    cause: BaseException | None = error
    while isinstance(cause, load_triton().CompilationError):
        source = getattr(cause, "src", None) or ""
        line = getattr(getattr(cause, "node", None), "lineno", 1)
        heading = source.partition("\n")[0]
        for path, content in files.items():
            if heading and heading in content:
                line += content[: content.index(heading)].count("\n")
                lines.append(f"{path}:{line}: {content.splitlines()[line - 1].strip()}")
                break
        error, cause = cause, cause.__cause__
    lines += [f"{x.filename}:{x.lineno}: {x.line}" for x in frames if x.filename in files]
    message = "".join(traceback.format_exception_only(cause or error)).strip()
    if "active drivers" in message:
        message += "\nBuilding imports this file with no GPU: put that under `if __name__ == ...`."
    return "\n".join([*lines, getattr(cause or error, "error_message", None) or message])


def requests(stream: Any) -> Iterator[list[str]]:
    def number() -> int:
        return int.from_bytes(stream.read(4), "little")

    while count := number():
        yield [stream.read(number()).decode(errors="surrogateescape") for _ in range(count)]


def end_with_parent(parent: int) -> None:
    """Even in the middle of a compile."""
    while os.getppid() == parent:
        select.select([], [], [], 0.2)
    os._exit(0)


def main() -> None:
    channel = socket.socket(fileno=3)
    channel.set_inheritable(False)
    threading.Thread(target=end_with_parent, args=[os.getppid()], daemon=True).start()
    # No setting but the request's may change the code, and lines would put paths in it.
    for name in [each for each in os.environ if each.startswith(SETTINGS)]:
        del os.environ[name]
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    sys.dont_write_bytecode = True
    module = None  # A worker serves one kernel file.
    for command, *parts in requests(channel.makefile("rb")):
        first_file = 2 if command == "compile" else 1
        paths = map(os.path.normpath, parts[first_file::2])
        files = dict(zip(paths, parts[first_file + 1 :: 2], strict=True))
        try:
            with tempfile.TemporaryDirectory(prefix="kernary-triton-") as cache:
                os.environ["TRITON_CACHE_DIR"] = cache
                module = module or import_kernel_file(files)
                if command == "compile":
                    reply = [b"ok", compile_image(module, parts[0], json.loads(parts[1]))]
                else:
                    reply = [b"ok", describe(module, json.loads(parts[0]))]
        except Exception as error:
            reply = [b"error", diagnostics(error, files).encode(errors="replace")]
        framed = [struct.pack("<I", len(part)) + part for part in reply]
        channel.sendall(struct.pack("<I", len(reply)) + b"".join(framed))


if __name__ == "__main__":
    main()
