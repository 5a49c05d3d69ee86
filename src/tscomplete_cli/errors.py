"""The errors that a user can fix. A message is one line that states the location, the cause and the fix."""


class TscompleteError(Exception):
    """The base of all errors. `exit_code` is the exit status of the command."""

    exit_code = 1


class InputError(TscompleteError, ValueError):
    """The table cannot be read, or does not support the requested options."""


class UsageError(TscompleteError, ValueError):
    """An option is invalid, or conflicts with another."""

    exit_code = 2


class LimitExceeded(TscompleteError):
    """A series exceeds `max_missing` or `max_error`."""

    exit_code = 3


def escape_unprintable(text: str) -> str:
    """Escape the unprintable characters of `text`, so that it is safe in a terminal and in JSON.

    Bytes that are not UTF-8 must have been decoded with `surrogateescape`.
    """
    if text.isprintable():
        return text
    decoded = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in decoded)
