"""The results of a run, shown as text, JSON, Markdown or HTML."""

from importlib import import_module
from pathlib import Path

from adam_conformance.runner.flags import REPORT_FORMATS
from adam_conformance.runner.results import Report
from adam_conformance.runner.verdicts import Verdicts
from adam_oracle.errors import InputError
from adam_oracle.files import write_whole


def check_destination(path: Path) -> None:
    """Before the run, so that a typing error does not cost one."""
    if path.suffix.lower() not in REPORT_FORMATS:
        raise InputError(f"the report {path} must end in one of {', '.join(REPORT_FORMATS)}")
    if path.is_dir():
        raise InputError(f"the report {path} is a folder")
    if not (nearest := next(parent for parent in path.parents if parent.exists())).is_dir():
        raise InputError(f"cannot write the report {path}: {nearest} is not a folder")


def write_report(results: Report | Verdicts, path: Path) -> None:
    format = import_module(f"{__name__}.{REPORT_FORMATS[path.suffix.lower()]}")
    only = results if isinstance(results, Report) else results.only
    text: str = format.render_targets(results) if only is None else format.render(only)
    write_whole(path, text.encode(errors="backslashreplace"))
