"""The model folder, and the examples that it is fitted to."""
