"""Print each requirement of the package, pinned to the lowest version that it allows."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = [
    needs for name, needs in project["optional-dependencies"].items() if name not in ("test", "dev")
]
for requirement in sum(extras, project["dependencies"]):
    print(requirement.replace(">=", "=="))
