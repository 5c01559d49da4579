"""Servers, readers and checks that the system tests, the benchmarks and the demo share. See docs/testing.md.

`calve`, `checkout`, `postgres_server` and `wait` use only the standard library, so the demo needs no packages.
"""
