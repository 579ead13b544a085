"""A network that reads the kind of a fault, fitted to one machine and to the user's classes.

Fault lines mean the same on every machine, so they decide the kind. The *character* of a signal (the shape of its
spectrum and its impulsiveness) belongs to one machine, and decides between classes that show the same lines or none. A
*landmark* is the mean character of one recording.
"""
