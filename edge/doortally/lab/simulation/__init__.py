"""Invented people, doorways and days, for the demo, the benchmark and the tests."""
