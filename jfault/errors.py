"""The errors that jfault raises for causes that the user can mend."""


class JfaultError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(JfaultError, ValueError):
    """A file, a recording or an argument cannot be used as it is."""


class MissingDataError(JfaultError, FileNotFoundError):
    """A data set or a set of weights is neither on disk nor downloadable."""


class DivergenceError(JfaultError, FloatingPointError):
    """Training blew up."""


class StorageError(JfaultError, OSError):
    """A model or checkpoint cannot be written or read."""
