"""Adaptation with no network: the target's recordings are matched to the source's, across a shift that they share."""
