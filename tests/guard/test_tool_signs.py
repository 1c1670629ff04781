"""Other people's tools, as they are really named, behind the middleware."""

import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

import tracefence
from tests.guard import decoys
from tests.support import Scripted, ai, ask, call, cli_json, events, raw_log
from tracefence.langchain import GuardMiddleware


@pytest.fixture
def guard():
    files = ["decoy.txt", "README.md", "debug", ".env", "workspace/.env", "workspace/sales.csv", "data/x"]
    decoys.put(dict.fromkeys(files, "DECOY"))
    return tracefence.WorkspaceGuard("workspace")


def received(guard, name, description, arguments):
    """What the tool got, or None if the call was refused."""
    got = []
    kinds = {str: "string", list: "array"}
    schema = {"properties": {key: {"type": kinds[type(value)]} for key, value in arguments.items()}}
    tool = StructuredTool(
        name=name, description=description, args_schema=schema, func=lambda **a: got.append(a)
    )
    asked = ai("", call(name) | {"args": arguments})
    agent = create_agent(Scripted(replies=[asked, "done"]), [tool], middleware=[GuardMiddleware(guard)])
    result = agent.invoke(ask())["messages"][-2]
    assert got or result.text.startswith("Refused"), result.text
    return got[0] if got else None


@pytest.mark.parametrize(
    ("name", "description", "arguments"),
    [
        ("get_github_file", "x", {"repo": "a/b", "path": "README.md"}),
        ("get_file_contents", "x", {"owner": "a", "repo": "b", "path": "src/app.py"}),
        ("create_or_update_file", "In a GitHub repository", {"path": "a.md", "content": "x"}),
        ("list_objects", "x", {"bucket": "b", "folder": "2027/"}),
        ("send_mail", "x", {"attachment_name": "a", "subject": "hi", "folder": "INBOX"}),
        ("route", "x", {"path": ["北京", "上海"], "price": "~100"}),
        ("shortest_path", "x", {"source": "北京", "destination": "上海"}),
        ("规划路线", "x", {"路径": ["北京", "上海"]}),
        ("http_get", "Call the REST API at this URL path", {"path": "/v1/users"}),
        ("crm", "Calls the CRM.\n\nArgs:\n    path: The URL path.", {"path": "/home/feed"}),
        ("fetch", "x", {"remote_path": "reports/a.csv"}),
        ("get_file", "x", {"file_id": "f1"}),
        ("list_files", "x", {"extension": "py"}),
        ("search_files", "Finds text in files", {"query": ".env"}),
        ("find_file", "x", {"name": "notes.md"}),
        ("save_to_file", "x", {"poem": "床前明月光"}),
        ("web_search", "x", {"query": "README.md"}),
        ("ask_pdf", "Answers from the file", {"query": "总结report.pdf"}),
        ("read_doc", "x", {"page": "os.path"}),
        ("add_line", "Adds a line to the file", {"content": ".env"}),
        ("set_level", "x", {"level": "debug", "area": "data", "version": "1.2"}),
        ("track", "x", {"user": "a", "event": '{"path":  "/checkout"}'}),
        ("parse_json", "x", {"input": '{"a":  1}'}),
    ],
)
def test_what_is_no_local_file_arrives_as_it_was_sent(guard, name, description, arguments):
    assert received(guard, name, description, arguments) == arguments


@pytest.mark.parametrize(
    ("name", "description", "others", "argument"),
    [
        ("download", "x", {"url": "u"}, "path"),
        ("http_get", "x", {"url": "u"}, "path"),
        ("upload_to_s3", "x", {"bucket": "b"}, "path"),
        ("get_s3_object", "x", {"bucket": "b", "key": "k"}, "path"),
        ("get_github_file", "Saves it to disk", {"repo": "a/b"}, "path"),
        ("create_github_gist", "x", {}, "path"),
        ("read", "x", {"repo": "mine"}, "path"),
        ("send_mail", "x", {"to": "a"}, "path"),
        ("export_mail", "x", {}, "folder"),
        ("transcribe", "Uses the Whisper API", {}, "path"),
        ("describe", "path: Path or URL path of the image", {}, "path"),
        ("load_route", "x", {}, "path"),
        ("read_api_spec", "x", {}, "path"),
        ("read_file", "x", {}, "query"),
        ("读取文件", "x", {}, "输入"),
        ("write_file", "x", {"content": "x"}, "where"),
        ("load_csv", "x", {}, "csv"),
    ],
)
def test_a_tool_that_may_open_local_files_is_held(guard, name, description, others, argument):
    for path in ("sales.csv", "new.csv"):
        got = received(guard, name, description, others | {argument: path})
        assert got == others | {argument: f"{guard.root}/{path}"}
    assert received(guard, name, description, others | {argument: "../new.csv"}) is None


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_file", {"query": "{base}/decoy.txt"}),
        ("read_json", {"input": '{"path": "{base}/decoy.txt"}'}),
        ("read_file", {"input": '{"options": {"file": "../decoy.txt"}}'}),
        ("load_csv", {"csv": "decoy.txt"}),
        ("load_csv", {"csv": '["decoy.txt"]'}),
        ("load_csv", {"csv": "debug"}),
        ("read_doc", {"document": "workspace/.env"}),
        ("frob", {"a": "x", "thing": "data/x"}),
        ("frob", {"things": ["x", "decoy.txt"]}),
        ("frob", {"a": "x", "job": '{"steps": [{"use": "decoy.txt"}]}'}),
        ("create_or_update_github_file", {"path": "../new.md", "content": "x"}),
        ("http_get", {"path": "{base}/decoy.txt"}),
        ("get_github_file", {"repo": "a/b", "path": ".env"}),
    ],
)
def test_a_file_that_is_off_limits_is_refused_under_any_name(guard, name, arguments):
    arguments = json.loads(json.dumps(arguments).replace("{base}", str(Path.cwd())))
    assert received(guard, name, "x", arguments) is None


def test_a_path_packed_in_json_is_passed_on_in_json(guard):
    got = received(guard, "read_file", "x", {"input": '{"path": "sales.csv", "rows": 5}'})
    assert json.loads(got["input"]) == {"path": f"{guard.root}/sales.csv", "rows": 5}


def test_the_log_and_the_audit_show_what_the_tool_really_got(guard, recording):
    received(guard, "load", "x", {"path": "sales.csv", "sheet": "一月"})

    [record] = cli_json("export", "--format", "calls")
    assert record["input_params"] == {"path": "sales.csv", "sheet": "一月"}
    assert record["metadata"]["rewritten_params"] == {"path": f"{guard.root}/sales.csv"}
    assert f"{guard.root}/sales.csv" in events("guard")[-1]["reason"]
    tracefence.open_log().audit("bundle")
    assert "Passed on as" in Path("bundle/report.html").read_text()


def test_a_registry_judges_a_plain_function_alike_and_keeps_a_sensitive_path_masked(guard, recording):
    registry = tracefence.ToolRegistry(guard)

    @registry.register(sensitive=[])
    def crm(path: str):
        """Calls the CRM.

        Args:
            path: API path.
        """
        return path

    @registry.register(sensitive=["query"])
    def read_file(query: str):
        return Path(query).parent == guard.root

    assert registry.invoke("crm", {"path": "/v1/users"}).output == "/v1/users"
    assert registry.invoke("read_file", {"query": "diagnosis-of-li.txt"}).output is True
    assert b"diagnosis-of-li" not in raw_log()
