"""Each module is one section of docs/benchmarks.md: its `measure` returns that section's tables."""
