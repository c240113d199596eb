"""Compares two policy files: what one lets through that the other does not.

Each key has a function in `keys.py` that names whatever it cannot prove harmless. `trials.py` then makes calls about
that, and the engine judges them under both files. So a call is shown only if it really differs, and a change is passed
over only if `containment.py` or `conditions.py` has proved that none does.
"""
