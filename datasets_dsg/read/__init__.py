"""Readers for the files that interviews come in."""
