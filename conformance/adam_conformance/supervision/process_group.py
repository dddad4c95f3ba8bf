import os
import signal
import subprocess
import sys
from contextlib import suppress

# Leads the group, and kills it when our end of its pipe closes: however we die.
_WATCHDOG = "import os; os.read(0, 1); os.killpg(0, 9)"


class ProcessGroup:
    """Processes that are started in it, and all that they start, cannot outlive us."""

    def __init__(self) -> None:
        command, nowhere = [sys.executable, "-IS", "-c", _WATCHDOG], subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, process_group=0
        )
        self.id = self._watchdog.pid

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.id, signal.SIGKILL)
        self._watchdog.communicate()
