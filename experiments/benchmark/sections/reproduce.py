"""The command line, cold."""

import sys
import tempfile

from harness import Bench, run

from sections.layout import duration, megabytes, paragraphs, table, verdict

METHOD = "Two cores, from start to exit: importing, compiling, simulating and writing the figures."


def report(bench: Bench) -> str:
    program = [sys.executable, "-m", "hybrid_jax"]
    usage = run([*program, "--help"], cores=2)[1]
    rows = [["`hybrid-jax --help`", duration(usage["seconds"]), megabytes(usage["peak_bytes"])]]
    commands = [("reproduce", [], 30, 2e9)]
    if bench.ratings:
        commands.append(("reproduce all", ["--ratings", bench.ratings], 180, 4e9))
    for name, options, seconds, peak_bytes in commands:
        print(f"measuring hybrid-jax {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as out:
            options = [*options, "--out", out, *["--quick"] * bench.quick]
            usage = run([*program, *name.split(), *options], cores=2)[1]
        rows.append(
            [
                f"`hybrid-jax {name}`",
                duration(usage["seconds"]),
                megabytes(usage["peak_bytes"]),
                verdict(bench, f"≤ {duration(seconds)}", usage["seconds"] <= seconds),
                verdict(bench, f"< {megabytes(peak_bytes)}", usage["peak_bytes"] < peak_bytes),
            ]
        )
    return paragraphs(
        METHOD,
        table(["command", "time", "peak memory", "time target", "memory target"], rows),
        "" if bench.ratings else "`reproduce all` was left out: pass `--ratings`.",
    )
