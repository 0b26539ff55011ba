"""The command line, slowed so that a signal comes before the end.

Its first two arguments are the seconds to pause after a block, and between saves. It reports each
block on standard output, with the device that ran it.
"""

import os
import signal
import sys
import time

import jax

from hybrid_jax.cli import main
from hybrid_jax.runner import progress, tasks

if __name__ == "__main__":

    def slowly(driver, progress, advance=tasks.Driver.advance):
        for _ in advance(driver, progress):
            yield
            os.write(1, f"block on {jax.tree.leaves(progress.state)[0].device}\n".encode())
            time.sleep(pause)

    pause, progress.SAVE_SECONDS = float(sys.argv.pop(1)), float(sys.argv.pop(1))
    tasks.Driver.advance = slowly
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # ignored, if CI runs in the background
    main.main()
