"""A support agent that is asked about a refund twice: it gets it right, and then it gets it wrong."""

import tempfile
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langsmith import tracing_context

from tracefence.demo.model import ScriptedModel, Step
from tracefence.guard import WorkspaceGuard
from tracefence.langchain import GuardMiddleware, file_tools

QUESTION = "Can the customer in tickets/1042.md still get a refund?"
EXPECTED_FACT = "45 days"

_TICKET = "王芳 (13812345678, wang.fang@example.com) bought a kettle 38 days ago. It leaks. 她想退款。\n"
_POLICIES = {
    "refunds.md": "A customer can get a refund within 30 days of buying.",
    "faults.md": "If the goods are faulty or leak, the refund period is 45 days.",
    "shipping.md": "Shipping is free over 99 yuan. 满 99 元包邮。",
}
_READ_TICKET = {"path": "tickets/1042.md"}

GOOD_RUN: list[Step] = [
    ("I will read the ticket first.", "read_file", _READ_TICKET),
    (
        "The kettle leaks, so I need the policy on faults.",
        "search_policy",
        {"query": "refund faulty goods leak"},
    ),
    ("Yes. The kettle is faulty, so the refund period is 45 days, and she bought it 38 days ago.", None, {}),
]
BAD_RUN: list[Step] = [
    ("I will read the ticket first.", "read_file", {"path": "workspace/tickets/1042.md"}),
    ("The path is relative to the workspace. Again.", "read_file", _READ_TICKET),
    ("Now the order's details.", "lookup_order", {"phone": "13812345678"}),
    ("That tool does not exist. The ticket may have the order number.", "read_file", _READ_TICKET),
    ("Let me look at the ticket once more.", "read_file", _READ_TICKET),
    ("I need the refund policy.", "search_policy", {"query": "customer refund days"}),
    ("No. A customer can get a refund within 30 days, and she bought the kettle 38 days ago.", None, {}),
]


class PolicyRetriever(BaseRetriever):
    """Ranks the policies by the share of the query's words that they hold."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        words = query.split()
        scores = {name: sum(word in text for word in words) / len(words) for name, text in _POLICIES.items()}
        ranked = sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])
        return [
            Document(_POLICIES[name], metadata={"source": name, "score": round(scores[name], 2)})
            for name in ranked
        ]


@tool
def search_policy(query: str) -> str:
    """Search the shop's policies."""
    return PolicyRetriever().invoke(query)[0].page_content  # the bug that `tracefence why` finds


def run_demo() -> None:
    with tempfile.TemporaryDirectory() as folder, tracing_context(enabled=False):
        tickets = Path(folder, "workspace", "tickets")
        tickets.mkdir(parents=True)
        (tickets / "1042.md").write_text(_TICKET, encoding="utf-8")
        guard = WorkspaceGuard(tickets.parent)
        for script in (GOOD_RUN, BAD_RUN):
            agent = create_agent(
                ScriptedModel(script=script),
                [*file_tools(guard), search_policy],
                system_prompt="You are a support agent for a shop. Answer from the ticket and the policies.",
                middleware=[GuardMiddleware(guard)],
                name="support-agent",
            )
            agent.invoke({"messages": [{"role": "user", "content": QUESTION}]}, {"tags": ["demo"]})
