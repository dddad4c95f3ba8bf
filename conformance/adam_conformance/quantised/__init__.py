"""State that is kept as codes and scales: what its quantiser is, and whether each step keeps to it."""
