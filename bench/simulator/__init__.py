"""A model of DAGMan and a pool, around the real core. docs/benchmarks.md has the method."""
