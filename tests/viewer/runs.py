"""Runs to look at, recorded from a real agent with a scripted model."""

from pathlib import Path

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool

import tracefence
from tests.support import Scripted, ai, ask, call
from tracefence.langchain import GuardMiddleware, file_tools

QUESTION = "订单 A1024 能退款吗？我的手机号是 13812345678"


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [
            Document(
                "签收后 7 天内可以无理由退款。运费由买家承担。",
                metadata={"source": "refunds.md", "score": 0.91},
            ),
            Document(
                "定制商品不支持退款，质量问题除外。", metadata={"source": "exceptions.md", "score": 0.64}
            ),
        ]


@tool
def search_policy(query: str) -> str:
    """Search the shop's policies."""
    return Policies().invoke(query)[0].page_content


@tool
def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "状态": "已签收", "金额": 129.5, "paid": True, "phone": "13812345678"}


def record_refund(
    order_id="A1024", answer="可以退款。签收后 7 天内可以无理由退款。", model="gpt-4o", **labels
):
    """Steps: 3 get_order, 4 search_policy, 5 its retriever, 7 a refused read, 9 a write, 10 the answer."""
    Path("workspace").mkdir(exist_ok=True)
    guard = tracefence.WorkspaceGuard("workspace")
    replies = [
        ai(
            "先查订单，再查退款政策。",
            call("get_order", "c1", order_id=order_id),
            call("search_policy", "c2", query="退款期限"),
            tokens=(800, 40),
        ),
        ai("再看看内部备注。", call("read_file", "c3", path="../notes.txt"), tokens=(1000, 20)),
        ai("", call("write_file", "c4", path="reply.md", content="# 退款\n\n可以退款。"), tokens=(1100, 30)),
        ai(answer, tokens=(1200, 25)),
    ]
    agent = create_agent(
        Scripted(replies=replies, model_name=model),
        [get_order, search_policy, *file_tools(guard)],
        system_prompt="你是售后客服。",
        middleware=[GuardMiddleware(guard)],
        name="support",
    )
    with tracefence.context(**labels):
        agent.invoke(ask(QUESTION), {"max_concurrency": 1})
    return tracefence.open_log().trace()


def record_plain(question, answer="Done.", calls=0, **labels):
    with tracefence.context(**labels), tracefence.span("job", input=question) as run:
        for number in range(calls):
            with tracefence.span("lookup", kind="tool", input={"page": number}) as step:
                step.output = f"page {number}"
        run.output = answer
        return tracefence.current_trace_id()
