"""An agent that answers from the files in ./workspace, with a local or a hosted model.

    pip install langchain-ollama     # or langchain-openai
    python examples/notes_agent.py --model ollama:qwen3 "What is in my notes?"
    python examples/notes_agent.py --model openai:deepseek-chat --url https://api.deepseek.com "总结笔记"
    tracefence show

An OpenAI-compatible endpoint takes its key from OPENAI_API_KEY.
"""

import argparse
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

import tracefence
from tracefence.langchain import GuardMiddleware, file_tools

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("question")
parser.add_argument("--model", default="ollama:qwen3", help="ollama:NAME or openai:NAME")
parser.add_argument("--url", help="where the model is served, if not at its provider's usual address")
arguments = parser.parse_args()

tracefence.record()
Path("workspace").mkdir(exist_ok=True)
guard = tracefence.WorkspaceGuard("workspace")
model = init_chat_model(arguments.model, base_url=arguments.url)
agent = create_agent(model, file_tools(guard), middleware=[GuardMiddleware(guard)])

result = agent.invoke({"messages": [{"role": "user", "content": arguments.question}]})
print(result["messages"][-1].text)
