"""Print the oldest version that pyproject.toml allows of everything that a user can install."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [needs for extra, needs in project["optional-dependencies"].items() if extra not in ("all", "dev", "docs")]
print(*sorted({need.replace(">=", "==") for needs in (project["dependencies"], *extras) for need in needs}))
