"""The tasks of speed.py, one module each."""
