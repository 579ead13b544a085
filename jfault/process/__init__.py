"""Knowledge of process plants: control limits, how faults differ between plants, and the judge of a table."""
