"""Flowlets timed beside its peers. A module of this package adds workloads with `harness.workload`."""
