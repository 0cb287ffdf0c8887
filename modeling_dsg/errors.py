"""The one exception that reaches users as a message, without a traceback."""


class DsgError(ValueError):
    """A problem that the user can put right. The message names the cause and the remedy."""
