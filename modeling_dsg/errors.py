"""The one exception that reaches users as a message, without a traceback."""


class DsgError(ValueError):
    """A problem that the user can put right. The message names the cause and the remedy."""


def check_format(found: object, supported: int, what: object) -> None:
    """Every format up to `supported` is read."""
    if found not in range(1, supported + 1):
        raise DsgError(
            f"{what} has format version {found}, and this release of DSG reads up to version {supported}. "
            "Upgrade DSG to open it."
        )
