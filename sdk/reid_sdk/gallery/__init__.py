"""The `Gallery` class: its queries, input validation, search and calibration."""
