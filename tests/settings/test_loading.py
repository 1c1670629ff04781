from pathlib import Path

import pytest

from tracefence.errors import SettingsError
from tracefence.settings import load_settings

FILE = Path("tracefence.toml")


def test_an_argument_beats_the_environment_which_beats_the_file(monkeypatch, tmp_path):
    assert load_settings().dir == tmp_path / ".tracefence"
    FILE.write_text('dir = "file"\noutput_chars = 1\nsegment_size = "2MiB"')
    assert load_settings().dir == tmp_path / "file"
    monkeypatch.setenv("TRACEFENCE_DIR", "environment")
    monkeypatch.setenv("TRACEFENCE_OUTPUT_CHARS", "2")
    assert load_settings().dir == tmp_path / "environment"

    settings = load_settings(dir="argument")
    assert (settings.dir, settings.output_chars, settings.segment_size) == (
        tmp_path / "argument",
        2,
        2 * 1024**2,
    )


def test_a_table_in_code_keeps_the_files_other_keys():
    FILE.write_text('[check]\nignore = ["slow"]')

    assert load_settings(check={"rules": ["mine.py"]}).check.ignore == ("slow",)


def test_prices_in_code_keep_the_files_other_models():
    FILE.write_text("[prices]\nfiled = { input = 1, output = 2 }")

    assert set(load_settings(prices={"given": {"input": 3, "output": 4}}).prices) == {"filed", "given"}


def test_the_file_is_found_from_a_subfolder_of_its_project_only(monkeypatch, tmp_path):
    FILE.write_text('dir = "logs"')
    Path("src").mkdir()
    monkeypatch.chdir("src")
    assert load_settings().dir == tmp_path / "src/.tracefence"
    (tmp_path / "pyproject.toml").touch()
    assert load_settings().dir == tmp_path / "logs"


def test_a_file_from_notepad_reads_the_same():
    FILE.write_bytes('\ufeffdir = "日志"\r\ncapture = "preview"\r\n'.encode())

    assert (load_settings().dir.name, load_settings().capture) == ("日志", "preview")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'captur = "preview"', "'captur' is not a setting. Did you mean 'capture'?"),
        (b'write = "fast"', "write must be one of 'background', 'direct', 'strict'"),
        (b"[check]\nignor = []", "'ignor' is not a setting of [check]. Did you mean 'ignore'?"),
        (b'segment_size = "big"', "segment_size: 'big' is not a size such as"),
        (b"max_size = 1.5", "1.5 is not a whole number of bytes"),
        (b'dir = "~no-such-user/logs"', "a home folder that cannot be found"),
        (b"output_chars = 0", "output_chars: Expected `int` >= 1"),
        (b'[guard.roots]\nkb = ""', "the path is empty"),
        (b"dir = logs", "at line 1, column 7"),
        ('dir = "日志"'.encode("gbk"), "is not UTF-8 text"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    FILE.write_bytes(text)

    with pytest.raises(SettingsError, match=r"tracefence\.toml") as raised:
        load_settings()
    assert message in str(raised.value)


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("TRACEFENCE_CAPTUR", "preview")

    with pytest.raises(SettingsError, match="Did you mean TRACEFENCE_CAPTURE"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[guard]\ndeny = ["机密/，财务/"]', "not one pattern"),
        ('[guard]\ndeny = ["*.db *.sqlite"]', "not one pattern"),
        ('[masking]\nfields = ["姓名，地址"]', "not one name"),
        ('archive = "s3://bucket/log"', "not a local path"),
        ('archive = "$HOME/cold"', "not a local path"),
    ],
)
def test_a_value_that_would_not_do_what_it_says_is_refused(text, said):
    Path("tracefence.toml").write_text(text, "utf-8")
    with pytest.raises(SettingsError, match=said):
        load_settings()
