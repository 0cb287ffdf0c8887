"""Interviews from recordings. The modules other than `files` need the `audio` extra."""
