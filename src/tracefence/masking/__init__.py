"""Keeps secrets and personal data out of text and nested values."""

from tracefence.masking.declared import declare_sensitive, sensitive
from tracefence.masking.masker import Masker
from tracefence.masking.masks import CREDENTIAL_KINDS, MASK
from tracefence.masking.redaction import redact
from tracefence.masking.walk import Walk

__all__ = [
    "CREDENTIAL_KINDS",
    "MASK",
    "Masker",
    "Walk",
    "declare_sensitive",
    "redact",
    "sensitive",
]
