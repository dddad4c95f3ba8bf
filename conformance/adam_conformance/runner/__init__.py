"""From options to a plan of checks, and from their results to a report."""
