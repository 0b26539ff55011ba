"""Measurements in fresh processes.

This process imports neither NumPy nor JAX, since a child's peak memory starts from its parent's.
"""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
ROOT = Path(__file__).parents[2]

# What to give `pip install`, call by call.
PEERS = {
    "mabwiser": ["mabwiser==2.7.4"],
    "coba": ["coba==8.1.0 numpy"],
    "d3rlpy": ["torch==2.13.0 d3rlpy==2.8.1"],
    "rejax": ["rejax==0.1.3 gymnax==0.0.9 jax==0.10.2"],
    # rlberry's own list would fetch Atari ROMs and accept their licence. UCBVI imports only these.
    "rlberry-scool": [
        "adastop dill docopt gymnasium==0.29.1 matplotlib pandas pyyaml scipy tqdm",
        "--no-deps rlberry==0.7.3 rlberry-scool==0.7.3",
    ],
}


class Failed(Exception):
    """A measurement or an installation that did not finish."""


@dataclass
class Bench:
    """The options of one run, and what it has measured so far."""

    quick: bool
    yardstick: Path | None
    ratings: Path | None
    environments: Path
    #: A folder that holds the package as an earlier commit had it.
    earlier: Path | None
    #: How many fresh processes a figure is the best of.
    rounds: int
    measured: dict[str, Figures] = field(default_factory=dict)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def measure(self, job: str, **arguments: Any) -> Figures:
        """`measure_again`, but only once for equal arguments."""
        if (key := json.dumps([job, arguments], sort_keys=True)) not in self.measured:
            self.measured[key] = self.measure_again(job, **arguments)
        return self.measured[key]

    def measure_again(
        self,
        job: str,
        *,
        cores: int = 1,
        peer: str = "",
        variables: dict[str, str] | None = None,
        **arguments: Any,
    ) -> Figures:
        """Call `module.function` of `jobs` in a process of its own."""
        python = self._install(peer) if peer else sys.executable
        given = json.dumps(arguments | {"repeats": self.size(5, 1)}, sort_keys=True)
        print(f"measuring {job} {given} on {cores} cores", file=sys.stderr)
        output, usage = run([python, "-m", "jobs", job, given], cores, variables)
        return usage | json.loads(output.splitlines()[-1])

    def versions(self) -> dict[str, dict[str, str]]:
        """The variables under which a process runs each version of the package."""
        earlier = {self.earlier.name: {"PYTHONPATH": str(self.earlier)}} if self.earlier else {}
        return {"now": {}} | earlier

    def _install(self, peer: str) -> Path:
        folder, wanted = self.environments / peer, "\n".join([sys.version, *PEERS[peer]])
        python, receipt = folder / "bin" / "python", folder / "installed.txt"
        if not receipt.exists() or receipt.read_text() != wanted:
            print(f"installing {peer} in {folder}", file=sys.stderr)
            run([sys.executable, "-m", "venv", "--clear", folder])
            for packages in PEERS[peer]:
                run([python, "-m", "pip", "install", *packages.split()])
            receipt.write_text(wanted)
        return python


def checked_out(commit: str, parent: Path) -> Path | None:
    """A folder with the package as a commit had it, if this is a clone that has the commit."""
    command = ["git", "archive", commit, "hybrid_jax"]
    try:
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        print(f"git has no commit {commit} here, so nothing is held against it", file=sys.stderr)
        return None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder := parent / commit.replace("/", "-"), filter="data")
    # Python would otherwise compile it again in every process that may not write bytecode.
    compileall.compile_dir(folder, quiet=1)
    return folder


def run(
    command: list[Any], cores: int | None = None, variables: dict[str, str] | None = None
) -> tuple[str, Figures]:
    """A command's output, with its wall `seconds` and `peak_bytes`, on so many cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(len(allowed)))
    settings = {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_PLATFORMS": "cpu"}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION_CACHE")}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            command,
            stdout=output,
            stderr=errors,
            cwd=Path(__file__).parent,
            env=inherited | threads | settings | (variables or {}),
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            cause = (errors.read().strip() or f"exit status {child.returncode}").splitlines()[-1]
            raise Failed(f"`{' '.join(map(str, command[2:4]))}`: {cause}")
        return output.read(), {"seconds": seconds, "peak_bytes": usage.ru_maxrss * 1024}
