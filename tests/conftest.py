"""Every test gets a scratch home, and may ask for a small project to work in."""

import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

FILES = """README.md LICENSE notes.txt vault.ini .env .env.example src/app.py src/util.py hr/pay.csv keys/a.txt
etc/site.toml web/release.sh build/out.o docs/a.md .git/config .gatepost/policy.toml
../outside/data.txt ../home/diary.txt ../home/.ssh/id_ed25519""".split()  # noqa: SIM905
LINKS = {"shortcut": "vault.ini", "code": "src", "escape": "../outside", "settings": ".env"}
_NUMBERS = itertools.count()  # pytest's own numbering lists all the earlier folders each time


@pytest.fixture(autouse=True)
def top(tmp_path_factory, monkeypatch):
    """A scratch folder that holds `home` and gatepost's `state`."""
    top = tmp_path_factory.mktemp(f"top{next(_NUMBERS)}", numbered=False).resolve()
    (top / "home").mkdir()
    for name in [name for name in os.environ if name.startswith(("GATEPOST_", "XDG_", "CDPATH"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(top / "home"))
    monkeypatch.setenv("GATEPOST_HOME", str(top / "state"))
    monkeypatch.setenv("GATEPOST_RESIDENT", "off")  # It would outlive the test.
    return top


@pytest.fixture
def workspace(top):
    """A project with secrets and links. Its name holds glob characters on purpose."""
    workspace = top / "site[old]"
    for name in FILES:
        path = Path(os.path.normpath(workspace / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# text\n")
    for name, target in LINKS.items():
        (workspace / name).symlink_to(target)
    return workspace
