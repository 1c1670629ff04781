"""A loopback server that speaks OpenAI's and Ollama's chat protocols, with scripted replies."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer:
    """`reply(request)` gives an assistant message in OpenAI's form. A `usage` in it is sent as given."""

    def __init__(self, reply):
        self.requests = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def log_message(self, *arguments):
                pass

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append(request)
                answer = _ollama if self.path == "/api/chat" else _openai
                content_type, body = answer(request, dict(reply(request)))
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body.encode())))
                self.end_headers()
                self.wfile.write(body.encode())

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def client(self, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(**{"model": "gpt-4o", "base_url": f"{self.url}/v1", "api_key": "none"} | options)


def in_turn(*replies):
    """Gives the reply that follows those already in the request."""
    return lambda request: replies[sum(message["role"] == "assistant" for message in request["messages"])]


def says(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def calls(name, arguments, text=None, call_id="call_1", **fields):
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return says(text, tool_calls=[{"id": call_id, "type": "function", "function": function}], **fields)


def _usage(request, message):
    spent, made = len(json.dumps(request["messages"])) // 4, len(json.dumps(message)) // 4
    return message.pop(
        "usage", {"prompt_tokens": spent, "completion_tokens": made, "total_tokens": spent + made}
    )


def _openai(request, message):
    usage = _usage(request, message)
    finish = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    head = {"id": "chatcmpl-1", "created": 0, "model": request["model"]}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return "application/json", json.dumps(
            head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )
    text = message.get("content") or ""
    deltas = [
        {"role": "assistant", "content": ""},
        *({"content": text[i : i + 4]} for i in range(0, len(text), 4)),
    ]
    deltas += [{"tool_calls": [call | {"index": i}]} for i, call in enumerate(message.get("tool_calls", []))]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    lines = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "text/event-stream", "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])


def _ollama(request, message):
    usage = _usage(request, message)
    functions = [call["function"] for call in message.get("tool_calls", [])]
    wire_calls = [
        {"function": {"name": f["name"], "arguments": json.loads(f["arguments"])}} for f in functions
    ]
    reply = message | {"content": message["content"] or "", "tool_calls": wire_calls}
    counts = {"prompt_eval_count": usage["prompt_tokens"], "eval_count": usage["completion_tokens"]}
    body = {"model": request["model"], "message": reply, "done": True, "done_reason": "stop", **counts}
    return "application/x-ndjson", json.dumps(body) + "\n"
