"""Keeps secrets and personal data out of text and nested values."""

from tracefence.masking.masker import CREDENTIAL_KINDS, MASK, Masker
from tracefence.masking.sensitive import declare_sensitive, sensitive
from tracefence.masking.walk import Walk, redact

__all__ = ["CREDENTIAL_KINDS", "MASK", "Masker", "Walk", "declare_sensitive", "redact", "sensitive"]
