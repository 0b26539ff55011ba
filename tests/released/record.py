"""How the files in `66c3642/` were written, with that commit installed. Never write them again.

python -m tests.released.record FOLDER
"""

import itertools
import json
import sys
from pathlib import Path
from unittest import mock

from tests.released import programs

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    from hybrid_jax.runner.tasks import Driver

    def two_blocks(driver, progress, advance=Driver.advance):
        """The log and the first 1,000 episodes, so that every trial is saved unfinished."""
        return itertools.islice(advance(driver, progress), 2)

    for name in programs.RUNS:
        programs.run(name).to_netcdf(folder / f"{name}.nc")
        with mock.patch.object(Driver, "advance", two_blocks):
            programs.run(name, resume=folder / name)
        (folder / name / "lock-0").unlink(missing_ok=True)

    answers = {}
    for name in programs.LEARNERS:
        learner = programs.taught(name)
        learner.save(folder / f"{name}.zip")
        answers[name] = programs.carry_on(name, learner)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
