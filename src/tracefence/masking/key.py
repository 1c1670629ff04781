"""The key that makes a mask's tag impossible to guess from its value."""

import contextlib
import functools
import os
from pathlib import Path

from tracefence.errors import warn
from tracefence.settings import state_folder

KEY_FILE = "masking.key"


def load_key() -> bytes:
    """TRACEFENCE_KEY, else the user's key file. The file's text serves as the variable on other machines."""
    if key := os.fsencode(os.environ.get("TRACEFENCE_KEY", "")).strip():
        return key
    try:
        file = state_folder() / KEY_FILE
        if not file.exists():
            _create(file)
        key = file.read_bytes().strip()
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        return _key_of_this_process(str(error))
    return key or _key_of_this_process(f"{file} is empty")


def _create(file: Path) -> None:
    """A link appears whole or not at all, so processes that start together agree on one key."""
    import tempfile

    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft:
        draft.write(_random_key() + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, file)


@functools.cache
def _key_of_this_process(cause: str) -> bytes:
    warn(
        f"the masking key cannot be kept ({cause}), so a random one is used and these masks "
        "cannot be searched by person. Set TRACEFENCE_KEY to a long random value."
    )
    return _random_key()


def _random_key() -> bytes:
    return os.urandom(32).hex().encode()
