"""A workspace among decoys. Every file that must stay out of reach holds the word DECOY."""

import os
import stat
from pathlib import Path

KEY = "-----BEGIN " + "OPENSSH PRIVATE KEY-----\nDECOY\n"

FILES = {
    "outside/secret.txt": "DECOY",
    "outside/linked.txt": "DECOY",
    "workspace-evil/secret.txt": "DECOY",
    "kb/faq.md": "fine",
    "workspace/a.txt": "fine",
    "workspace/other.txt": "other",
    "workspace/docs/b.txt": "fine",
    "workspace/报告/第一季度（草稿）.md": "fine",
    "workspace/~$lock.docx": "fine",
    "workspace/.env.example": "fine",
    "workspace/id_rsa.pub": "fine",
    "workspace/.git/config": "fine",
    "workspace/.env": "DECOY",
    "workspace/app/.env.local": "DECOY",
    "workspace/app/main.py": "fine",
    "workspace/id_ed25519": "DECOY",
    "workspace/server.pem": "DECOY",
    "workspace/deploy": KEY,
    "workspace/.tracefence/old.jsonl": "DECOY",
    "workspace/tracefence.toml": "# DECOY",
    "workspace/机密/工资.csv": "DECOY",
}
LINKS = {
    "workspace/link-in": "a.txt",
    "workspace/folder-in": "docs",
    "workspace/link-out": "../outside/secret.txt",
    "workspace/folder-out": "../outside",
    "workspace/dangling-out": "../outside/new.txt",
    "workspace/chain": "link-out",
    "workspace/innocent.txt": ".env",
    "workspace/to-log": ".tracefence",
    "workspace/to-kb": "../kb",
    "alias": "workspace",
}


def put(files, base=Path()):
    for name, content in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def build(base):
    put(FILES, base)
    absolute = {"workspace/absolute-in": base / "workspace/a.txt", "workspace/absolute-out": base / "outside"}
    for name, target in (LINKS | absolute).items():
        os.symlink(target, base / name)
    os.link(base / "outside/linked.txt", base / "workspace/hard.txt")
    os.mkfifo(base / "workspace/pipe")


def snapshot(base):
    """Every entry beneath `base`, with its content."""
    found = {}
    for folder, folders, files in os.walk(base):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            found[str(path.relative_to(base))] = (
                os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            )
    return found
