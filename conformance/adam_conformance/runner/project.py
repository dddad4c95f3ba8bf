import re
from pathlib import Path

MOST_BYTES = 4 * 2**20


def project_file(start: Path) -> Path | None:
    """The nearest pyproject.toml, if it mentions Adam. Every pytest run asks this, so it is not parsed yet."""
    path = next((path for folder in (start, *start.parents) if (path := folder / "pyproject.toml").is_file()), None)
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES)
    except OSError:  # then it is not this user's project
        return None
    return path if re.search(rb"(?i)adam", content.replace(b"\0", b"")) else None
