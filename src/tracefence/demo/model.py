"""A chat model that reads its replies from a script."""

import time
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

Step = tuple[str, str | None, dict[str, Any]]  # what it says, and the tool that it calls with its arguments


class ScriptedModel(BaseChatModel):
    script: list[Step]
    model_name: str = "scripted-model"

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        turn = sum(isinstance(message, AIMessage) for message in messages)
        text, tool, arguments = self.script[turn]
        reply = AIMessage(
            text, tool_calls=[{"name": tool, "args": arguments, "id": f"call_{turn}"}] if tool else []
        )
        spent, made = count_tokens_approximately(messages), count_tokens_approximately([reply])
        reply.usage_metadata = {"input_tokens": spent, "output_tokens": made, "total_tokens": spent + made}
        time.sleep(made / 2000)  # so that the timeline has a shape
        return ChatResult(generations=[ChatGeneration(message=reply)])
