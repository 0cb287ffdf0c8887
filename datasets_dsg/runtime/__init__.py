"""Runs models: devices, encoders, language models and their caches. Nothing here knows of depression."""
