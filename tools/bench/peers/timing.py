"""Times contenders by turns, so that a busy machine disturbs them alike."""

import math
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

TURN_SECONDS = 0.001
FEWEST_ROUNDS = 5


def best_times(
    calls: Mapping[str, Call], seconds: float, wait: Call = lambda: None
) -> dict[str, float]:
    """Gives the time of one call in each contender's best turn, from about `seconds` of turns.

    `wait` returns when the calls so far have finished.
    """

    def turn(call: Call, repeats: int) -> float:
        # Untimed, so that the caches hold this contender's data and not the last one's.
        call()
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    best = {name: turn(call, 1) for name, call in calls.items()}
    rounds, end = 0, time.perf_counter() + seconds
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        for name, call in calls.items():
            best[name] = min(best[name], turn(call, math.ceil(TURN_SECONDS / best[name])))
        rounds += 1
    return best
