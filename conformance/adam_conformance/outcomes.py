"""The ways in which a check ends other than by passing."""

from typing import Any


class Failure(Exception):
    """The implementation broke the clause. `evidence` is JSON data for the diagnosis."""

    def __init__(self, message: str, **evidence: Any) -> None:
        super().__init__(message)
        self.evidence = evidence

    def describe(self) -> tuple[str, str]:
        """The message and a reproducer, which may take a further run to find."""
        return str(self), ""

    def showing(self, pattern: str, summary: str, advice: str = "") -> "Failure":
        """Name the pattern. Only for a failure whose control, the same run without the twist, passed."""
        self.evidence["pattern"] = [pattern, summary, advice]
        return self


class Crash(Failure):
    """The implementation raised, exited or hung."""

    def __init__(self, message: str) -> None:
        super().__init__(message, crash=message.partition("\n")[0])


class BrokenAdapter(Crash):
    """The adapter does not keep to the interface, so its results mean nothing. This cannot be waived."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.evidence["broken"] = True


class NotChecked(Exception):
    """The check cannot be made on this implementation. The message says what it would take."""
