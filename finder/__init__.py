"""How the finder is trained. README.md in this folder explains it."""
