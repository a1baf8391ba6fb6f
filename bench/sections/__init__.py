"""Each module is one section of docs/benchmarks.md: its `measure` yields that section's tables."""
