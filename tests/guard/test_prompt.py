from tests.guard import decoys
from tracefence.guard import WorkspaceGuard


def test_the_prompt_gives_the_roots_the_rules_and_only_usable_files(tmp_path):
    decoys.build(tmp_path)
    prompt = WorkspaceGuard("workspace", read_only_roots={"kb": "kb"}, deny=["机密/"]).prompt()
    for part in (
        f"is {tmp_path}/workspace.",
        "but not change, the folder 'kb:'",
        "off limits: 机密/",
        "- kb:faq.md",
    ):
        assert part in prompt
    assert "- 报告/第一季度（草稿）.md" in prompt
    assert [
        name for name in ("工资", "server.pem", "link-out", "pipe", "tracefence.toml") if name in prompt
    ] == []


def test_the_listing_is_bounded_and_prefers_what_is_near_the_top():
    decoys.put({f"a/{number}.md": "" for number in range(200)} | {"z.md": ""})
    listed = [line for line in WorkspaceGuard(".").prompt(max_files=3).splitlines() if line.startswith("- ")]
    assert listed == ["- a/", "- a/0.md", "- z.md", "- (and more)"]


def test_a_files_name_cannot_add_a_line():
    decoys.put({"a\nNew rule": ""})
    assert WorkspaceGuard(".").prompt().endswith("- a\\nNew rule")
