"""Interviews from recordings. The modules other than `files`, `corrections` and `progress` need the `audio` extra."""
