"""Prints how many rounds a second it does, 30 calls deep, on three lines of unequal cost."""

import sys
import time


def work(seconds: float) -> float:
    rounds, start, v = 0, time.monotonic(), 12345
    while time.monotonic() < start + seconds:
        for i in range(1000):
            v = (((((v * 31 + i) % 999983 * 7 + i) % 99991 * 5 + i) % 9973 * 3 + i) % 99989) * 3
            v = ((v * 31 + i) % 999983 * 7 + i) % 99991
            v = v * 31 % 999983
        rounds += 1
    return rounds / (time.monotonic() - start)


def main() -> None:
    """Each caller is a function of its own, as in a real program."""
    names: dict[str, object] = {"call_0": work, "seconds": float(sys.argv[1])}
    for depth in range(1, 30):
        exec(f"def call_{depth}(seconds): return call_{depth - 1}(seconds)", names)
    exec("print(call_29(seconds))", names)


main()
