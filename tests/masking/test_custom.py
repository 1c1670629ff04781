import json
import re
from pathlib import Path

import pytest

import tracefence
from tests.support import ROOT, events, raw_log, run_python
from tracefence.errors import SettingsError
from tracefence.masking import MASK, Masker, Walk, redact
from tracefence.settings import load_settings


def walk(**rules):
    return Walk(Masker(load_settings(masking=rules)))


def outline(value):
    return MASK.sub(lambda mask: f"<{mask['kind']}>", str(value))


def test_rules_in_the_settings_file_reach_redact():
    Path("tracefence.toml").write_text(
        r"""
        [masking]
        patterns = { staff_id = 'EMP-\d{6}', room = 'room (?P<value>\d+)' }
        fields = ["home address"]
        allow = ["138 0013 8000", "*@example.org"]
        """
    )
    text = "工号EMP-123456, room 12, +8613800138000, 13900139000, Help@Example.org, li@example.com"
    assert (
        outline(redact(text))
        == "工号<staff_id>, room <room>, +8613800138000, <phone>, Help@Example.org, <email>"
    )
    assert outline(redact({"homeAddress": ["1 Main St"]})) == "{'homeAddress': ['<sensitive>']}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"HOME_ADDRESS": "1 Main St", "a": 1}', '{"HOME_ADDRESS": "<sensitive>", "a": 1}'),
        (
            '{"home_address": {"at": "Main", "no": 1}}',
            '{"home_address": {"at": "<sensitive>", "no": "<sensitive>"}}',
        ),
        ("home_address=At(street='Main)', no=1), n=2", "home_address=<sensitive>, n=2"),
        ("User(home_address=At(street=1 Main St, city=Oslo))", "User(home_address=<sensitive>)"),
        ("Home address: 1 Main St\nAge: 3", "Home address: <sensitive>\nAge: 3"),
        ("姓名：张三，你好", "姓名：<sensitive>，你好"),
        (json.dumps({"姓名": "张三"}), '{"\\u59d3\\u540d": "<sensitive>"}'),
        ("The home address is optional.", "The home address is optional."),
    ],
)
def test_a_field_is_masked_in_text_too(text, expected):
    rules = walk(fields=["home_address", "姓名"])
    masked = rules.value(text)
    assert outline(masked) == expected
    assert rules.value(masked) == masked


def test_a_field_can_have_its_own_function():
    rules = walk(fields={"name": lambda name: name[0] + "*", "salary": None})
    assert outline(rules.value({"name": "张三", "salary": 9})) == "{'name': '张*', 'salary': '<sensitive>'}"
    assert rules.value('{"name": "张三"}') == '{"name": "张*"}'
    assert rules.kinds == {"sensitive"}


def test_a_function_that_raises_has_the_whole_value_masked_and_warns_once(caplog):
    def broken(value):
        raise ValueError(value)

    assert outline(walk(fields={"name": broken}).value([{"name": "Ann"}] * 2)).count("<sensitive>") == 2
    assert outline(walk(recognizers=[broken]).value("Ann lives here")) == "<sensitive>"
    assert len(caplog.messages) == 2
    assert "Ann" not in caplog.text


def test_a_recognizer_adds_to_the_rules():
    def people(text):
        return [(*name.span(), "PERSON") for name in re.finditer("张三", text)]

    assert outline(walk(recognizers=[people]).value("张三13812345678")) == "<person><phone>"


def test_rules_given_to_record_apply_and_only_their_names_are_logged():
    with tracefence.record(masking={"patterns": {"project": "Bluebird"}, "allow": ["a@example.com"]}):
        tracefence.note("Bluebird ships")
    assert events("note")[0]["masked"] == ["project"]
    assert events("segment_start")[0]["settings"]["masking"] == {"patterns": ["project"], "allow": 1}
    assert b"Bluebird" not in raw_log()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"patterns": {"staff": "("}}, "'staff' is not a regular expression"),
        ({"patterns": {"Staff ID": "x"}}, "short lower-case name"),
        ({"patterns": {"staff": "\bEMP"}}, "backspace"),
        ({"fields": "address"}, "list of names"),
        ({"fields": {"address": "hide"}}, "must be a function"),
        ({"recognizers": ["presidio"]}, "only be given in code"),
        ({"pattern": {}}, "Did you mean 'patterns'"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rules, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(masking=rules)


def test_the_examples_in_the_manual_run():
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/masking.md").read_text("utf-8"))
    output = run_python("\n".join(examples)).stdout
    assert outline(output).splitlines() == [
        "{'to': '<phone>', 'note': '密码是<password>', 'max_tokens': 512}"
    ]
