"""One result record, shown as text, JSON, Markdown or HTML."""

from importlib import import_module
from pathlib import Path

from adam_conformance.runner.results import Report
from adam_oracle.errors import InputError
from adam_oracle.files import write_whole

_RENDERERS = {".json": "json_report", ".md": "markdown", ".html": "page"}


def check_destination(path: Path) -> None:
    """Before the run, so that a typing error does not cost one."""
    if path.suffix.lower() not in _RENDERERS:
        raise InputError(f"the report {path} must end in one of {', '.join(_RENDERERS)}")
    if path.is_dir():
        raise InputError(f"the report {path} is a folder")
    if not (nearest := next(parent for parent in path.parents if parent.exists())).is_dir():
        raise InputError(f"cannot write the report {path}: {nearest} is not a folder")


def write_report(report: Report, path: Path) -> None:
    text: str = import_module(f"{__name__}.{_RENDERERS[path.suffix.lower()]}").render(report)
    write_whole(path, text.encode(errors="backslashreplace"))
