"""A user's own tags and metadata, picked out from the many that LangChain adds to each run."""

from typing import Any

from tracefence.recorder.labels import NO_LABELS, Labels

_OWN_KEYS = ("langgraph_", "ls_", "lc_", "checkpoint_", "__")
_OWN_TAGS = ("seq:step:", "graph:step:", "map:key:", "branch:", "condition:", "retry:", "langsmith:")
_SESSION_KEYS = ("session_id", "thread_id", "conversation_id")
_NOTHING: dict[str, Any] = {}
_is_users_key: dict[Any, bool] = {}


def users_metadata(metadata: dict[str, Any] | None) -> dict[str, Any]:
    """Runs at every start, so what is known of a key is looked up, not worked out again."""
    if not metadata:
        return _NOTHING
    try:
        return {key: value for key, value in metadata.items() if _is_users_key[key]}
    except KeyError:
        verdicts = {key: not str(key).startswith(_OWN_KEYS) for key in metadata}
        if len(_is_users_key) < 1000:
            _is_users_key.update(verdicts)
        return {key: value for key, value in metadata.items() if verdicts[key]}


def users_tags(tags: list[str] | None) -> list[str]:
    return [tag for tag in tags if not str(tag).startswith(_OWN_TAGS)] if tags else []


def new_labels(
    metadata: dict[str, Any], tags: list[str], inherited_metadata: dict[str, Any], inherited_tags: list[str]
) -> Labels:
    """Those that the parent run did not already have."""
    fresh = {key: value for key, value in metadata.items() if inherited_metadata.get(key) is not value}
    fresh_tags = tuple(tag for tag in tags if tag not in inherited_tags)
    if not fresh and not fresh_tags:
        return NO_LABELS
    session_id = next((fresh.pop(key) for key in _SESSION_KEYS if fresh.get(key) is not None), None)
    fresh.pop("tool_version", None)  # it has a field of its own
    return Labels(session_id, fresh.pop("user_id", None), fresh_tags, fresh)
