"""Fitting a model to a summarised dataset."""
