"""Servers, made-up markets and trials that both the tests and the benchmarks use."""
