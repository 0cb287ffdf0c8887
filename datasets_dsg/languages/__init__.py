"""Which language a text is in, and its sentences and words."""
