"""From what `--impl` names to an adapter: built-in, wrapped around a framework, or in another process."""
