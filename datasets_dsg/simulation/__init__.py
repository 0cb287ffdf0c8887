"""Invented interviews, for the demo and the tests."""
