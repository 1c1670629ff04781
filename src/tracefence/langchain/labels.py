"""A user's own tags and metadata, picked out from the many that LangChain adds to each run."""

from typing import Any, TypeAlias

from langchain_core.runnables.config import var_child_runnable_config

from tracefence.recorder.labels import NO_LABELS, Labels

Given: TypeAlias = tuple[dict[str, Any], list[str]]  # a run's metadata and tags, inherited ones too

MAX_KNOWN = 10_000

_OWN_KEYS = ("langgraph_", "ls_", "lc_", "checkpoint_", "__")
_OWN_TAGS = ("seq:step:", "graph:step:", "map:key:", "branch:", "condition:", "retry:", "langsmith:")
_SESSION_KEYS = ("session_id", "thread_id", "conversation_id")

# This runs at every start, so what has been seen to be LangChain's is looked up, not worked out again.
_known_keys: set[str] = set()
_known_tags: set[str] = set()


def users_labels(metadata: dict[str, Any] | None, tags: list[str] | None) -> Given | None:
    if _known_keys.issuperset(metadata or ()) and _known_tags.issuperset(tags or ()):
        return None
    keys = _users_among(metadata or (), _known_keys, _OWN_KEYS)
    users_tags = _users_among(tags or (), _known_tags, _OWN_TAGS)
    if not keys and not users_tags:
        return None
    return {key: metadata[key] for key in keys} if metadata else {}, users_tags


def _users_among(names: Any, known: set[str], prefixes: tuple[str, ...]) -> list[str]:
    users: list[str] = []
    for name in () if known.issuperset(names) else names:
        if name in known:
            continue
        if not (type(name) is str and name.startswith(prefixes)):
            users.append(name)
        elif len(known) < MAX_KNOWN:
            known.add(name)
    return users


def new_labels(given: Given, inherited: Given | None) -> Labels:
    """Those that the parent run did not already have."""
    (metadata, tags), (old_metadata, old_tags) = given, inherited or ({}, [])
    fresh = {key: value for key, value in metadata.items() if old_metadata.get(key) is not value}
    if not fresh and tags == old_tags:
        return NO_LABELS
    session_id = next((fresh.pop(key) for key in _SESSION_KEYS if fresh.get(key) is not None), None)
    fresh.pop("tool_version", None)  # it has a field of its own
    return Labels(session_id, fresh.pop("user_id", None), tuple(t for t in tags if t not in old_tags), fresh)


def configured_session() -> Any:
    """A session under `configurable`, which no callback is told of. Only the runs inside the root see it."""
    config = var_child_runnable_config.get()
    configurable = config.get("configurable") if config else None
    if not configurable or configurable.keys().isdisjoint(_SESSION_KEYS):
        return None
    return next(configurable[key] for key in _SESSION_KEYS if key in configurable)


def is_node(tags: list[str] | None) -> bool:
    for tag in tags or ():  # noqa: SIM110 - a generator would cost more than the test
        if type(tag) is str and tag.startswith("graph:step:"):
            return True
    return False
