"""Diagnosis against a small library of references, to which classes can be added without training."""
