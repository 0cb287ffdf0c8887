"""Rebuilds the small finder: python -m datasets_dsg.findings.training --help"""
