"""Time limits. A coroutine is cancelled. A thread cannot be, so it is left to end in its own time."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tracefence.recorder.current import current_span
from tracefence.recorder.tool_span import ToolSpan

T = TypeVar("T")


class ToolTimeout(TimeoutError):
    """A tool did not finish within its time limit."""


class Deadline:
    """The time limit of one call. Zero seconds is no limit."""

    def __init__(self, tool: str, seconds: float) -> None:
        self._tool, self.seconds = tool, seconds
        self._mutex = threading.Lock()
        self._span: ToolSpan | None = None
        self._finished = self._expired = False

    async def cancel_when_over(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self.seconds or None) as limit:
                return await work
        except TimeoutError:
            if not limit.expired():
                raise  # the tool's own
        raise ToolTimeout(f"{self._tool} did not finish in {self.seconds:g} s and was cancelled.")

    def wait_for(self, work: Callable[[], T]) -> T:
        """Run `work` in a thread. It opens and ends the call's span, and is `watching` the tool inside."""
        if not self.seconds:
            return work()
        future = self._start(work)
        if concurrent.futures.wait([future], self.seconds).not_done:
            self._expire()
        return future.result()

    def in_thread(self, work: Callable[[], T]) -> T:
        """Run `work`, which keeps the time itself."""
        return self._start(work).result()

    async def await_thread(self, work: Callable[[], T]) -> T:
        """Like `wait_for`, without holding up the event loop."""
        future = asyncio.wrap_future(self._start(work))
        try:
            if not (await asyncio.wait([future], timeout=self.seconds or None))[0]:
                self._expire()
            return await future
        finally:
            future.cancel()  # nobody will ask for a late result

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._mutex:
            if self._expired:
                raise ToolTimeout(f"{self._tool} ran out of time before it began.")
            span = current_span()
            self._span = span if isinstance(span, ToolSpan) and span.raw_name == self._tool else None
        try:
            yield
        finally:
            with self._mutex:  # so that the span ends either in time or late, and never both
                self._finished = True

    def _start(self, work: Callable[[], T]) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                future.set_exception(error)

        # A daemon, and no pool: a tool that hangs must hold up neither other calls nor the exit.
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(run,), name=f"tool {self._tool}", daemon=True).start()
        return future

    def _expire(self) -> None:
        message = (
            f"{self._tool} did not finish in {self.seconds:g} s. It may still be running, "
            "so check what it did before calling it again."
        )
        with self._mutex:
            if self._finished:
                return
            self._expired = True
            if span := self._span:
                try:
                    span.time_out(message)
                except Exception as error:  # noqa: BLE001
                    span.recorder.fault(error)
        raise ToolTimeout(message)
