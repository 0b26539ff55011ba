"""Time hybrid_jax beside plain NumPy and other libraries, in Markdown tables.

Every measurement has a fresh process and no compilation cache. Run it on a quiet Linux machine
with two cores or more. The other libraries are installed on first use, each in an environment of
its own.
"""

import argparse
import importlib.metadata
import os
import platform
import sys
import tempfile
from pathlib import Path

import platformdirs
from harness import Bench, Failed, checked_out
from sections import live, networks, peers, reproduce, scaling, speed, targets, waits

SECTIONS = {
    "waits": waits.report,
    "targets": targets.report,
    "speed": speed.report,
    "peers": peers.report,
    "networks": networks.report,
    "scaling": scaling.report,
    "live": live.report,
    "reproduce": reproduce.report,
}


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        earlier = options.against and checked_out(options.against, Path(folder))
        paths = options.yardstick, options.ratings, options.environments, earlier
        return report(Bench(options.quick, *paths, options.rounds), options)


def report(bench: Bench, options: argparse.Namespace) -> int:
    parts, status = [describe(bench)], 0
    print(parts[0], flush=True)
    for name in dict.fromkeys(options.only or SECTIONS):
        try:
            text = SECTIONS[name](bench)
        except Failed as error:
            text, status = f"Failed: {error}", 1
        parts.append(f"\n## {name.capitalize()}\n\n{text}")
        print(parts[-1], flush=True)
        if options.out:
            (options.out / "benchmark.md").write_text("\n".join(parts) + "\n", "utf-8")
    return status


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python experiments/benchmark", description=__doc__)
    data = os.environ.get("HYBRID_JAX_DATA")
    add = parser.add_argument
    add("--quick", action="store_true", help="tiny sizes, to see that everything works")
    add("--only", nargs="+", action="extend", choices=SECTIONS, help="the sections to run")
    add("--against", metavar="COMMIT", help="another version to compare with")
    add("--rounds", type=int, choices=range(1, 10), default=3, help="processes for each figure")
    add("--out", type=Path, metavar="DIR", help="a folder to write benchmark.md in")
    add(
        "--yardstick",
        type=existing_path,
        metavar="PATH",
        default=f"{data}/reference/yardstick.py" if data else None,
        help="other NumPy loops to compare with ($HYBRID_JAX_DATA/reference/yardstick.py)",
    )
    add("--ratings", type=existing_path, metavar="PATH", help="MovieLens, to time `reproduce all`")
    add(
        "--environments",
        type=lambda text: Path(text).resolve(),
        metavar="DIR",
        default=platformdirs.user_cache_path("hybrid-jax-benchmark"),
        help="where the other libraries are installed (the user's cache folder)",
    )
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("pinning a process to a core needs Linux")
    try:
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"argument --out: {error}")
    return options


def existing_path(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def describe(bench: Bench) -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    versions = (f"{n} {importlib.metadata.version(n)}" for n in ("hybrid-jax", "jax", "numpy"))
    return (
        f"# Benchmark\n\n{cpu.partition(': ')[2] or platform.machine()}; "
        f"{len(os.sched_getaffinity(0))} cores, at a load of {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}, {', '.join(versions)}."
        + (" Quick run: the sizes are tiny, and no target is judged." if bench.quick else "")
    )


if __name__ == "__main__":
    sys.exit(main())
