"""The models section: whole exported models beside other runtimes.

`--only` matches cases such as "llama f32 4x64", "minilm load", "vit torch.compile", "chain" and
"shapes". The peers' builds are kept in the output's folder `models`, with the time that each took;
delete one to measure it again. Kernary's build is always cold, and always measured.
"""

import importlib.util
import shutil
import statistics
from pathlib import Path
from typing import Any

from peers import inductor, models_build, models_run
from peers.markdown import duration, ratio, table
from peers.section import Options, in_new_process, progress

LOADS = 3


def _contenders(dtype: str, options: Options) -> list[str]:
    peers = [] if options.eager_only else list(models_run.CONTENDERS)[1:]
    # ONNX Runtime has no bf16 on a CPU.
    peers = [each for each in peers if dtype == "f32" or each != "ONNX Runtime"]
    modules = {each: models_run.CONTENDERS[each][1].partition(".")[0] for each in peers}
    return ["Kernary", *(each for each in peers if importlib.util.find_spec(modules[each]))]


def _build(name: str, dtype: str, options: Options) -> tuple[dict[str, Path], dict[str, float]]:
    """Gives each contender's model folder, and the seconds that its build took."""
    folders, seconds = {}, {}
    for contender in _contenders(dtype, options):
        builder = models_run.CONTENDERS[contender][0]
        saved_as = "f32" if builder == "onnx" else dtype  # OpenVINO converts it while loading.
        folders[contender] = options.output / "models" / f"{name}-{saved_as}"
        folder = folders[contender] / builder
        record = folder / "seconds"
        if builder == "kernary" or not record.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            progress(f"{name} {dtype}: building for {contender}")
            took = in_new_process(models_build.build, builder, name, saved_as, folder)
            record.write_text(f"{took}\n")
        seconds[contender] = float(record.read_text())
    return folders, seconds


def _size(shape: Any) -> str:
    return "x".join(map(str, shape))


def _measure_model(name: str, dtype: str, options: Options, results: dict[str, Any]) -> None:
    every_shape = models_build.SHAPES[name]
    shapes = [each for each in every_shape if options.wants(f"{name} {dtype} {_size(each)}")]
    wants_load = dtype == "f32" and options.wants(f"{name} load")
    if not shapes and not wants_load:
        return
    folders, seconds = _build(name, dtype, options)
    results["builds"].append({"case": f"{name} {dtype}", "seconds": seconds})
    for threads in options.threads if shapes else ():
        rows = in_new_process(models_run.times, name, dtype, shapes, threads, folders)
        for shape, row in zip(shapes, rows, strict=True):
            case = f"{name} {_size(shape)}"
            results["runs"].append(
                {"case": case, "dtype": dtype, "threads": threads, "seconds": row}
            )
            progress(f"{case} {dtype}, {threads} threads: {_listed(row)}")
    if wants_load:
        load: dict[str, Any] = {"case": name, "seconds": {}, "bytes": {}}
        for contender, folder in folders.items():
            given = contender, folder, every_shape, max(options.threads)
            tries = [in_new_process(models_run.load_and_memory, *given) for _ in range(LOADS)]
            for figure in ("seconds", "bytes"):
                load[figure][contender] = min(each[figure] for each in tries)
        results["loads"].append(load)
        progress(f"{name} load: {_listed(load['seconds'])}")


def _listed(seconds: dict[str, float]) -> str:
    return ", ".join(f"{contender} {duration(each)}" for contender, each in seconds.items())


def measure(options: Options) -> dict[str, Any]:
    # Merely loading a model runs Inductor's test of the vector instructions, and keeps the result.
    inductor.link_with_sleef()
    results: dict[str, Any] = {
        each: [] for each in ("runs", "builds", "loads", "compiles", "chain")
    }
    wants_bf16 = "bf16" in options.only or "amx_bf16" in Path("/proc/cpuinfo").read_text()
    for name in models_build.SHAPES:
        for dtype in ("f32", "bf16") if wants_bf16 else ("f32",):
            _measure_model(name, dtype, options, results)
        if options.wants(f"{name} torch.compile"):
            backends = ["kernary", "aot_eager", *([] if options.eager_only else ["inductor"])]
            seconds = {
                each: in_new_process(models_build.first_compiled_call, each, name)
                for each in backends
            }
            results["compiles"].append({"case": name, "seconds": seconds})
            progress(f"{name} torch.compile: {_listed(seconds)}")
    for threads in options.threads if options.wants("chain") else ():
        for size, row in in_new_process(models_run.chain, threads, not options.eager_only).items():
            case = f"{'A million floats' if size == 'large' else 'One float'}, threads: {threads}"
            results["chain"].append({"case": case, "seconds": row})
    if options.wants("shapes"):
        results["shapes"] = in_new_process(models_run.memory_over_shapes)
    return results


def _speed_up(seconds: dict[str, float], peer: str | None = None) -> float | None:
    """Over one peer, or by default the fastest."""
    ours, *others = seconds.values()
    theirs = seconds.get(peer) if peer else min(others, default=None)
    return theirs and theirs / ours


def _times(title: str, rows: list[dict[str, Any]], peer: str | None = None) -> list[str]:
    if not rows:
        return []
    contenders = list(dict.fromkeys(each for row in rows for each in row["seconds"]))
    cells = []
    for row in rows:
        seconds, gain = row["seconds"], _speed_up(row["seconds"], peer)
        figures = [duration(seconds[each]) if each in seconds else "" for each in contenders]
        cells.append([row["case"], *figures, ratio(gain) if gain else ""])
    header = ["Case", *contenders, f"Speed-up over {peer or 'the fastest peer'}"]
    return [f"### {title}", table(header, cells)]


def _megabytes(count: int) -> str:
    return f"{count / 1e6:.1f} MB"


def report(results: dict[str, Any], folder: Path) -> str:
    parts = ["## Models", "Every contender builds each model once, for any batch size and length."]
    for dtype, threads in sorted({(row["dtype"], row["threads"]) for row in results["runs"]}):
        rows = [x for x in results["runs"] if (x["dtype"], x["threads"]) == (dtype, threads)]
        gains = [_speed_up(row["seconds"]) or 1 for row in rows]
        parts += _times(f"{dtype}, threads: {threads}", rows)
        mean, least = ratio(statistics.geometric_mean(gains)), ratio(min(gains))
        parts.append(f"The geometric mean is {mean}, and the least is {least}.")
    parts += _times("Export and a cold build", results["builds"], "AOTInductor")
    parts += _times("Load and first result", results["loads"], "ONNX Runtime")
    if loads := results["loads"]:
        cells = [[row["case"], *map(_megabytes, row["bytes"].values())] for row in loads]
        parts += ["### Peak memory beyond the weights", table(["Case", *loads[0]["bytes"]], cells)]
    parts += _times("A cold first call through `torch.compile`", results["compiles"], "aot_eager")
    parts += _times("A chain of ten elementwise ops", results["chain"])
    if "shapes" in results:
        first, last = map(_megabytes, results["shapes"].values())
        parts.append(
            f"A process has {first} after 1,000 different shapes, and {last} after 10,000."
        )
    return "\n\n".join(parts)
