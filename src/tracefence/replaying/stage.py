"""A replay while it is active. It holds for every thread of the process."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tracefence.recorder.current import current_span
from tracefence.recorder.spans import LiveSpan
from tracefence.replaying.errors import ReplayError
from tracefence.replaying.new_runs import NewRuns
from tracefence.replaying.player import Player
from tracefence.replaying.requests import Request, tool_request
from tracefence.replaying.results import as_returned
from tracefence.replaying.swapping import swapped
from tracefence.replaying.turn import Masking, Turn
from tracefence.tools import registry
from tracefence.tools.registered import RegisteredTool

# A client that finds no key raises when it is made, though a replay would never use it.
_PROVIDERS = (
    "ANTHROPIC AZURE_OPENAI COHERE DASHSCOPE DEEPSEEK FIREWORKS GOOGLE GROQ MISTRAL MOONSHOT OPENAI "
    "OPENROUTER TOGETHER XAI ZHIPUAI"
)
_one_at_a_time = threading.Lock()


class Stage:
    def __init__(self, player: Player) -> None:
        self.player = player
        self.runs = NewRuns(player)
        self.resume_values: dict[str | None, Any] = {}  # by the run id of the graph that was resumed

    @contextmanager
    def active(self) -> Iterator[None]:
        if not _one_at_a_time.acquire(blocking=False):
            raise ReplayError(
                "Another replay is active. One holds for the whole process, so they cannot nest."
            )
        with ExitStack() as stack:
            stack.callback(_one_at_a_time.release)
            stack.enter_context(self.runs.watched())
            stack.enter_context(swapped(registry, "stand_in", self._stand_in))
            if not self.player.plan.live & {"model", "tools"}:
                stack.enter_context(_no_spawned_workers())
            if "model" not in self.player.plan.live:
                stack.enter_context(_placeholder_keys())
            yield

    def turn(
        self,
        kind: str,
        name: str,
        spans: Sequence[LiveSpan],
        request: Callable[[Masking], Request],
        raw: Any,
        call_id: str | None = None,
    ) -> Turn:
        turn = Turn(self.player, kind, name, spans, request, raw, call_id)
        self.runs.turns |= dict.fromkeys(spans, turn)
        return turn

    def tool_turn(self, name: str, arguments: Any, spans: Sequence[LiveSpan], call_id: str | None) -> Turn:
        if not isinstance(arguments, dict):
            arguments = {} if arguments is None else {"input": arguments}
        above = spans[0].parent if spans else None
        while above and above.run_id not in self.resume_values:
            above = above.parent
        resume = self.resume_values[above.run_id] if above else None

        def request(masking: Masking) -> Request:
            return tool_request(masking.arguments(name, dict(arguments)), masking.value(resume))

        return self.turn("tool", name, spans, request, arguments, call_id)

    def _stand_in(self, name: str, arguments: Any, tool: RegisteredTool | None) -> Callable[..., Any] | None:
        """What a registry is to call in place of the tool's function, if its own checks let it."""
        span = current_span()
        turn = self.tool_turn(name, arguments, [span] if span else [], getattr(span, "call_id", None))
        if turn.is_live:
            return None
        if turn.call is None:
            turn.take()

        def answer(*args: Any, **kwargs: Any) -> Any:
            turn.take()
            output = turn.output()
            return output if turn.is_replaced else as_returned(output, tool.function if tool else None)

        async def answer_async(*args: Any, **kwargs: Any) -> Any:
            await turn.wait_if_cancelled()
            return answer()

        return answer_async if tool and tool.is_async else answer


@contextmanager
def _placeholder_keys() -> Iterator[None]:
    missing = [name for provider in _PROVIDERS.split() if (name := f"{provider}_API_KEY") not in os.environ]
    os.environ.update(dict.fromkeys(missing, "replay"))
    try:
        yield
    finally:
        for name in missing:
            if os.environ.get(name) == "replay":
                del os.environ[name]


class _CannotBePickled:
    def __reduce__(self) -> Any:
        raise ReplayError("A replay cannot follow the agent into a new process, whose calls would be live.")


@contextmanager
def _no_spawned_workers() -> Iterator[None]:
    """A worker that is spawned, not forked, gets its parent's config by pickle."""
    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    config["tracefence replay"] = _CannotBePickled()
    try:
        yield
    finally:
        del config["tracefence replay"]
