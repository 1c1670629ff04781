"""What tracefence raises and warns. Every message names the cause and, where it can, the fix."""

from collections.abc import Iterable


class TracefenceError(Exception):
    """tracefence could not do the job. The command line prints the message and exits 2."""


class SettingsError(TracefenceError, ValueError):
    """A setting is misspelt or has a value that cannot be used."""


class LogError(TracefenceError):
    """A log cannot be read."""


class TraceNotFound(LogError, LookupError):
    """No trace, or more than one, goes by the given id."""


class RecordingError(TracefenceError):
    """In strict mode, a step was refused because its start could not be put on disk."""


class Denied(PermissionError):
    """A guard refused something. A step that it ends has the status `denied`."""


def warn(message: str) -> None:
    """Tell the user of a fault without ever raising, not even under `python -W error`."""
    import logging

    logging.getLogger("tracefence").warning("tracefence: %s", message)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choices, with a leading space, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(word, list(choices), n=3)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
