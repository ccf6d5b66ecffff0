"""Times eager PyTorch on the cases of the gpu_add benchmark, and prints Kernary's speed-up.

Usage: torch_gpu.py KERNARY_GPU_BENCH
"""

import json
import statistics
import subprocess
import sys
import time

import torch

SIDE = 8192
CALLS = 20


def microseconds(case: str) -> float:
    dtype = torch.float16 if case == "f16" else torch.float32
    a, b, out = (torch.zeros(SIDE, SIDE, dtype=dtype, device="cuda") for _ in range(3))
    other = {"broadcast": b[0], "transposed": b.T}.get(case, b)
    times = []
    for _ in range(11):
        start = time.perf_counter()
        for _ in range(CALLS):
            torch.add(a, other, out=out)
        torch.cuda.synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times)


def main() -> None:
    command = [sys.argv[1], "--benchmark_filter=^gpu_add", "--benchmark_format=json"]
    for row in json.loads(subprocess.check_output(command))["benchmarks"]:
        case = row["name"].split("/")[1]
        print(f"{case}: {microseconds(case) / row['ours_us']:.2f} times as fast as PyTorch")


if __name__ == "__main__":
    main()
