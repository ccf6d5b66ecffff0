"""Measures Kernary beside its peers. `tools/benchmark` runs this package."""
