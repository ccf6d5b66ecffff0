"""The tables of the kernels section."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peers.chart import dot_chart
from peers.markdown import duration, ratio, table

Run = dict[str, Any]
Row = dict[str, Any]

PEERS = {"eager": "Eager", "inductor": "Inductor"}


def speed_up(seconds: dict[str, float]) -> float:
    """Over the faster peer."""
    return min(seconds[peer] for peer in PEERS if peer in seconds) / seconds["kernary"]


def where(run: Run) -> str:
    count = run["threads"]
    return "GPU" if run["device"] == "cuda" else f"{count} thread{'s' * (count > 1)}"


def speed_ups(run: Run, group: str | None = None) -> list[float]:
    return [speed_up(row["seconds"]) for row in run["cases"] if group in (None, row["group"])]


def summary(runs: list[Run], groups: list[str]) -> Iterator[list[str]]:
    columns = [speed_ups(run) for run in runs]
    yield ["**Geometric mean**", *(ratio(statistics.geometric_mean(one)) for one in columns)]
    yield ["**Median**", *(ratio(statistics.median(one)) for one in columns)]
    yield ["**Lowest**", *(ratio(min(one)) for one in columns)]
    for group in groups:
        means = [statistics.geometric_mean(speed_ups(run, group)) for run in runs]
        yield [f"{group} ({len(speed_ups(runs[0], group))})", *map(ratio, means)]


def timings(rows: list[tuple[Run, Row]]) -> str:
    def cells(run: Run, row: Row) -> list[str]:
        seconds = row["seconds"]
        times = [duration(seconds[name]) if name in seconds else "" for name in ("kernary", *PEERS)]
        return [row["name"], where(run), *times, ratio(speed_up(seconds))]

    header = ["Case", "On", "Kernary", *PEERS.values(), "Speed-up"]
    return table(header, [cells(*pair) for pair in rows]) if rows else "None."


def bandwidth(runs: list[Run]) -> Iterator[list[str]]:
    """Kernary's share of the bandwidth, and then the faster peer's."""
    for rows in zip(*(run["cases"] for run in runs), strict=True):
        if "memcpy" in rows[0]["seconds"]:
            times = [row["seconds"] for row in rows]
            shares = [(t["memcpy"] / t["kernary"], speed_up(t)) for t in times]
            yield [rows[0]["name"], *(f"{own:.0%} ({own / lead:.0%})" for own, lead in shares)]


def report(results: list[Run], folder: Path) -> str:
    runs = [run for run in results if run["cases"]]
    if not runs:
        return "## Kernels\n\nNo case was chosen."
    places = [where(run) for run in runs]
    groups = list(dict.fromkeys(row["group"] for row in runs[0]["cases"]))
    every = [(run, row) for run in runs for row in run["cases"]]
    lost = [pair for pair in every if speed_up(pair[1]["seconds"]) < 0.995]
    has_inductor = "inductor" in every[0][1]["seconds"]
    peer = "the faster of eager PyTorch and Inductor" if has_inductor else "eager PyTorch"
    vectors = runs[0]["inductor_vectors"]

    dots = {group: {where(run): speed_ups(run, group) for run in runs} for group in groups}
    (folder / "kernels.svg").write_text(dot_chart(f"Speed-up over {peer}", dots))
    parts = [
        "## Kernels",
        f"Speed-ups over {peer}, in {len(runs[0]['cases'])} cases. Each group has its geometric "
        f"mean.{f' Inductor used {vectors}.' if vectors else ''}",
        table(["", *places], summary(runs, groups)),
        "![Each case's speed-up](kernels.svg)",
        "### Every case that Kernary loses",
        timings(sorted(lost, key=lambda pair: speed_up(pair[1]["seconds"]))),
        "### Beside `memcpy`",
        "Bytes read and written a second, as a share of `memcpy`'s. The faster peer's share is in "
        "brackets.",
        table(["Case", *places], bandwidth(runs)),
        "### With the default allocator",
        "PyTorch then takes new pages for each large result, while Kernary reuses its pool's. "
        "These count toward no figure above.",
        timings([(run, row) for run in runs for row in run["default_allocator"]]),
        "### Every case",
        timings(every),
    ]
    return "\n\n".join(parts)
