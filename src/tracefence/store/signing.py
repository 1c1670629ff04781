"""Ed25519 keys, and the signatures on tombstones and seals."""

import hashlib
import os
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tracefence.errors import TracefenceError
from tracefence.events.codec import encode
from tracefence.settings import state_folder
from tracefence.store import locks
from tracefence.store.durable import replacing

KEY_VARIABLE = "TRACEFENCE_SIGNING_KEY"
_PEM, _PUBLIC_FORMAT = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
_BAD_KEY = (ValueError, TypeError, UnsupportedAlgorithm)


class Signable(Protocol):
    """A struct that omits its defaults, so that a field added later leaves old signatures good."""

    signer: str  # the public key, in hex
    signature: str  # of the struct's compact JSON without this field


S = TypeVar("S", bound=Signable)


class Signer:
    """This user's signing key, which is made on first use."""

    def __init__(self, log_folder: Path) -> None:
        path = _key_path()
        if path.resolve().parent == log_folder.resolve() or (
            os.environ.get(KEY_VARIABLE) and path.resolve().is_relative_to(log_folder.resolve())
        ):
            raise TracefenceError(
                f"The signing key {path} is in the log folder. Set {KEY_VARIABLE} to another."
            )
        self._key = _read_private_key(path) if path.exists() else _make_key(path)
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self.public_pem = self._key.public_key().public_bytes(_PEM, _PUBLIC_FORMAT)

    def signature(self, data: bytes) -> bytes:
        return self._key.sign(data)

    def signed(self, statement: S) -> S:
        statement.signer = self.public_key
        statement.signature = self.signature(_signed_bytes(statement)).hex()
        return statement


def signer_of(statement: Signable) -> str | None:
    """The key that signed it, or None if it is unsigned or was changed. The caller decides on trust."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(statement.signer))
        key.verify(bytes.fromhex(statement.signature), _signed_bytes(statement))
    except (ValueError, InvalidSignature):
        return None
    return statement.signer


def own_public_key() -> str | None:
    """That of this user's signing key, if there is one yet."""
    path = _key_path()
    return _read_private_key(path).public_key().public_bytes_raw().hex() if path.exists() else None


def read_public_key(path: Path) -> str:
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except _BAD_KEY:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise TracefenceError(
            f"{path} is not an Ed25519 public key in PEM form. The signer gets it with "
            "`tracefence seal --public-key`."
        )
    return key.public_bytes_raw().hex()


def fingerprint(public_key: str) -> str:
    """What `openssl pkey -pubin -outform DER | sha256sum` prints for it."""
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    return hashlib.sha256(key.public_bytes(serialization.Encoding.DER, _PUBLIC_FORMAT)).hexdigest()


def _signed_bytes(statement: Signable) -> bytes:
    return encode(msgspec.structs.replace(statement, signature=""))  # type: ignore[type-var]


def _key_path() -> Path:
    return Path(os.environ.get(KEY_VARIABLE) or state_folder() / "signing-key.pem").expanduser()


def _read_private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except _BAD_KEY:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise TracefenceError(f"{path} is not an Ed25519 private key in PEM form with no password.")
    return key


def _make_key(path: Path) -> Ed25519PrivateKey:
    if os.environ.get(KEY_VARIABLE):  # a mistyped path must not quietly become a new identity
        raise TracefenceError(
            f"{KEY_VARIABLE} names no file. It takes the path of a key, such as one made by "
            "`openssl genpkey -algorithm ed25519 -out FILE`."
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.locked(path.with_name(".signing-key.lock")):
        if not path.exists():
            form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            with replacing(path) as partial:
                partial.write_bytes(Ed25519PrivateKey.generate().private_bytes(_PEM, *form))
    return _read_private_key(path)
