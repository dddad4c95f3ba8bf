import tomllib
from pathlib import Path
from typing import Any

from adam_oracle.errors import InputError


def read_toml(path: Path, what: str, most_bytes: int) -> tuple[str, dict[str, Any]]:
    """The file's text, and what it says."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"it is larger than {most_bytes} bytes")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"cannot read {what} in {path}: TOML must be saved as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {what} in {path} as TOML: {error}") from None
