"""Finding settings in their three places, and refusing any that could be misread."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracefence.errors import SettingsError, did_you_mean
from tracefence.settings.model import Settings
from tracefence.settings.types import Table

FILE_NAME = "tracefence.toml"
ENV_PREFIX = "TRACEFENCE_"


def load_settings(**arguments: Any) -> Settings:
    """The settings in force. An argument that is None counts as not given."""
    given = {name: value for name, value in arguments.items() if value is not None}
    settings = Settings(dir=Path(".tracefence").absolute())
    if file := find_settings_file():
        settings = _overlay(settings, _read(file), str(file), file.parent)
    for variable, name in _environment():
        settings = _overlay(settings, {name: os.environ[variable]}, variable, Path.cwd())
    return _overlay(settings, given, "the arguments", Path.cwd())


def find_settings_file() -> Path | None:
    """tracefence.toml in the current folder or, inside a project, in one above it up to the project's top."""
    folders = [Path.cwd(), *Path.cwd().parents]
    tops = (
        i for i, f in enumerate(folders) if any(os.path.exists(f / n) for n in (".git", "pyproject.toml"))
    )
    candidates = (folder / FILE_NAME for folder in folders[: next(tops, 0) + 1])
    return next((file for file in candidates if os.path.lexists(file)), None)


def state_folder() -> Path:
    """Where this user's keys are kept: never in the log folder."""
    import platformdirs

    return platformdirs.user_state_path("tracefence", appauthor=False)


def _read(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None


def _environment() -> Iterator[tuple[str, str]]:
    names = {ENV_PREFIX + name.upper(): name for name in Settings.__struct_fields__}
    for variable in [v for v in os.environ if v.startswith(ENV_PREFIX) and os.environ[v]]:
        if variable in names:
            yield variable, names[variable]
        elif meant := _misspelling_of(variable.removeprefix(ENV_PREFIX).lower()):
            raise SettingsError(f"{variable} is not a setting. Did you mean {ENV_PREFIX}{meant.upper()}?")


def _misspelling_of(name: str) -> str | None:
    """Other variables share the prefix (keys, credentials), so only a near miss is an error."""
    import difflib

    return next(iter(difflib.get_close_matches(name, Settings.__struct_fields__, cutoff=0.8)), None)


def _overlay(settings: Settings, values: dict[str, Any], origin: str, base: Path) -> Settings:
    """`settings` with `values` on top. Within a table, the keys that `values` omits are kept."""

    def build(kind: type, value: Any) -> Any:
        if kind is Path:
            if not str(value).strip():
                raise ValueError('the path is empty. Write "." for this folder')
            if re.match(r"\$[{A-Z]|[a-z][a-z0-9]+://", str(value)):
                raise ValueError(f"{str(value)!r} is not a local path. Variables and URLs are not read here")
            try:
                return base / Path(value).expanduser()
            except RuntimeError:
                raise ValueError(f"{str(value)!r} starts with a home folder that cannot be found") from None
        return kind.parse(value)  # type: ignore[attr-defined]  # Size, Duration and the like

    try:
        parsed = msgspec.convert(values, Settings, strict=False, dec_hook=build)
    except msgspec.ValidationError as error:
        raise SettingsError(f"Bad setting in {origin}: {_explain(str(error))}") from None
    changes = {name: getattr(parsed, name) for name in values}
    for name, table in changes.items():
        if isinstance(table, Table) and isinstance(values[name], dict):
            keys = {key: getattr(table, key) for key in values[name]}
            changes[name] = msgspec.structs.replace(getattr(settings, name), **keys)
        elif isinstance(table, dict):
            changes[name] = getattr(settings, name) | table
    return msgspec.structs.replace(settings, **changes)


def _explain(message: str) -> str:
    """msgspec's message, reworded to name the setting and what it accepts."""
    problem, _, path = message.partition(" - at `$.")
    path = path.rstrip("`")
    kind = _type_at(path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = [field.name for field in getattr(kind, "fields", ())]
        advice = did_you_mean(unknown[1].lower(), known) or f" Known: {', '.join(known)}."
        return f"{unknown[1]!r} is not a setting{f' of [{path}]' if path else ''}.{advice}"
    if choices := getattr(kind, "values", None):
        return f"{path} must be one of {', '.join(map(repr, choices))}. {problem}."
    return f"{path}: {problem}." if path else f"{problem}."


def _type_at(path: str) -> Any:
    import msgspec.inspect

    kind: Any = msgspec.inspect.type_info(Settings)
    for name in re.findall(r"\[\.\.\.]|\w+", path):
        fields = {field.name: field.type for field in getattr(kind, "fields", ())}
        kind = fields.get(name) or getattr(kind, "value_type", None) or getattr(kind, "item_type", None)
    return kind
