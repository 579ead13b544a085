"""Whole jobs on files: training, diagnosing many, scoring, and the check after training."""
