"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support import ROOT, cli, run_python
from tracefence.cli.main import main
from tracefence.settings import Settings, load_settings

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def name(page):
    return page.name


@pytest.mark.parametrize(
    "page", ["README.md", "README.zh-CN.md", "docs/recording.md", "docs/reading.md", "docs/findings.md"]
)
def test_python_examples_run(page):
    """The other pages need agents or servers of their own, and their features' tests run them."""
    cli("demo")
    Path("workspace").mkdir()
    model = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.support import Scripted; model = "
        "Scripted(replies=['Hi.'])\n"
    )

    assert blocks(ROOT / page, "python")
    for code in blocks(ROOT / page, "python"):
        assert run_python(model * ("create_agent" in code) + code).stderr == ""


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name)
def test_settings_examples_load(page):
    for text in blocks(page, "toml"):
        Path("tracefence.toml").write_text(text, encoding="utf-8")
        assert load_settings(dir="/log") != Settings(dir=Path("/log"))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_and_their_options_exist(page):
    for line in re.findall(
        r"^(?:\$ )?tracefence (\w.*)", "".join(blocks(page, "(?:sh|console)?")), re.MULTILINE
    ):
        word, *rest = shlex.split(line.removesuffix("\\"), comments=True)
        known = {option for parameter in main.get_command(None, word).params for option in parameter.opts}
        assert {argument for argument in rest if argument.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_every_setting_is_in_the_manual():
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")

    assert [
        name for name in Settings.__struct_fields__ if f"`{name}`" not in text and f"`[{name}]`" not in text
    ] == []
