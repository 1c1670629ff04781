"""`record(ship=URL)`: the shipper in a thread of the agent's process. Nothing here raises."""

import os
import threading
from collections.abc import Callable

from tracefence.errors import TracefenceError, warn
from tracefence.settings import Settings
from tracefence.ship.patience import Patience

PAUSE_AFTER_ERROR = 60
_loading = threading.Lock()


def start(settings: Settings) -> Callable[[], None]:
    """Returns the function that sends what is left, for no longer than `exit_timeout`."""
    patience, warned = Patience(on_wait=warn), set[str]()
    left_over = f"The log is safe in {settings.dir}; the next run or `tracefence ship` sends the rest."

    def run() -> None:
        while True:
            is_last_try = patience.is_hurried
            try:
                _ship(settings, patience)
                return
            except Exception as error:  # noqa: BLE001  # a thread's traceback would land in the agent's output
                known = isinstance(error, TracefenceError | OSError)
                reason = str(error) if known else f"Shipping failed with {type(error).__name__}"
            if reason not in warned:
                warned.add(reason)
                warn(f"{reason.rstrip('.')}. {left_over}")
            if is_last_try or patience.is_hurried:
                return
            patience.sleep(PAUSE_AFTER_ERROR)

    def stop() -> None:
        patience.hurry(settings.shipping.exit_timeout)
        thread.join(settings.shipping.exit_timeout)
        if thread.is_alive():
            warn(f"Shipping to {settings.ship} did not finish in time. {left_over}")

    thread = threading.Thread(target=run, name="tracefence-shipper", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:  # the interpreter is shutting down
        warn(f"Cannot ship from this process: {error}. {left_over}")
        return lambda: None
    return stop


def _ship(settings: Settings, patience: Patience) -> None:
    with _loading:  # here, so that the agent's first run does not wait for the imports
        from tracefence.ship.cluster.bulk import ClusterDestination
        from tracefence.ship.shipper import Shipper

    assert settings.ship
    destination = ClusterDestination(settings.ship, settings.shipping)
    try:
        Shipper(settings, destination, patience, warn).follow()
    finally:
        destination.close()


def _wait_for_imports() -> None:
    """A child forked in the middle of an import would wait for ever for a thread that it does not have."""
    if _loading.acquire(timeout=2):
        _loading.release()


def _start_afresh() -> None:
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_imports, after_in_child=_start_afresh)
