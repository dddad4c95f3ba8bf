"""An implementation that exits, segfaults or hangs takes its process along. A parent process makes that a result."""
