"""What only newer versions of Python allow in a user's code."""

import builtins
import sys

import pytest

import tracefence
from tests.support import latest, raw_log, run_python

LAZY = """
from typing import TYPE_CHECKING
import tracefence
if TYPE_CHECKING:
    from decimal import Decimal
    from pathlib import Path
tracefence.record()
"""

lazy_annotations = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")


@lazy_annotations
def test_a_traced_method_may_name_its_own_class():
    run_python(
        LAZY
        + """
class Account:
    @tracefence.trace(kind="tool")
    @tracefence.sensitive("note")
    def pay(self, amount: Decimal, note: str) -> Account:
        return self

Account().pay(5, "for the tea")
"""
    )

    assert latest().step(1).input["amount"] == 5
    assert "for the tea" not in str(raw_log())


@lazy_annotations
def test_a_path_is_guarded_though_its_type_is_imported_only_for_a_type_checker():
    result = run_python(
        LAZY
        + """
def size(what: Path) -> Decimal:
    return 3

guard = tracefence.WorkspaceGuard(".")
registry = tracefence.ToolRegistry(guard=guard)
registry.register(size, sensitive=[])
print(registry.prompt())
print(*(registry.invoke("size", {"what": what}).status for what in ("inside", "../outside")))
try:
    guard(size)("../outside")
except PermissionError:
    print("refused")
"""
    )

    assert "size(what: 'Path')" in result.stdout
    assert result.stdout.split()[-3:] == ["success", "denied", "refused"]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="there is no frozendict")
def test_a_frozendict_is_stored_as_a_dict(recording):
    with tracefence.span("t", "tool") as step:
        step.output = builtins.frozendict(city="Oslo")

    assert latest().step(1).output == {"city": "Oslo"}


@lazy_annotations
def test_a_path_is_guarded_behind_an_alias_and_beside_a_type_that_is_not_defined():
    result = run_python(
        LAZY
        + """
import pathlib
from typing import Annotated
type Place = pathlib.Path

@tracefence.WorkspaceGuard(".")
def build(made: Place | None, x: Annotated[str, "文件路径"], words: str) -> Decimal:
    print(*(pathlib.Path(each).is_absolute() for each in (made, x, words)))

build("a", "b", "c")
"""
    )

    assert result.stdout.split() == ["True", "True", "False"]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports cannot be lazy")
def test_messages_are_known_when_every_import_is_lazy(monkeypatch):
    monkeypatch.setenv("PYTHON_LAZY_IMPORTS", "all")

    run_python("""
        import tracefence
        from langchain_core.language_models import FakeListChatModel
        tracefence.record()
        FakeListChatModel(responses=["Hello."]).invoke([("system", "Be brief."), ("user", "Hi")])
    """)

    assert [message["role"] for message in latest().step(1).prompt] == ["system", "user"]
