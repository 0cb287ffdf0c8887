"""The local web page on which a clinician checks, corrects and signs reports."""
