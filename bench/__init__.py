"""Benchmarks: every workload beside its peers, as ratios against goals."""
