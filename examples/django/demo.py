"""From one failed login to Django's admin site, finds the user name that is in its database.

Usage: demo.py SPANDREL FOLDER [default|cheap]...
"""

import json
import secrets
import shutil
import signal
import string
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PYTHON = "/usr/bin/python3"
DJANGO = "django~=5.2.0"
PORT = 8000
LIMIT_SECONDS = 300
SEED_NAME = "d7wfv"
SETTINGS = {
    "default": "",
    "cheap": 'PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]\n',
}


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def install_django(folder: Path) -> Path:
    python = folder / "venv/bin/python"
    if not (folder / "venv/bin/django-admin").exists():
        run(PYTHON, "-m", "venv", "venv", folder=folder)
        run(python, "-m", "pip", "install", "--quiet", DJANGO, folder=folder)
    return python


def create_site(python: Path, site: Path, settings: str, user: str) -> None:
    site.mkdir(parents=True)
    run(python, "-m", "django", "startproject", "shop", ".", folder=site)
    with (site / "shop/settings.py").open("a") as file:
        file.write(settings)
    run(python, "manage.py", "migrate", folder=site)
    run(python, "manage.py", "createsuperuser", "--noinput", f"--username={user}", "--email=", folder=site)


def login_request(user: str) -> bytes:
    token = "a" * 32  # Django accepts any token that the cookie and the form agree on.
    body = f"csrfmiddlewaretoken={token}&username={user}&password=xczZ7tz"
    head = [
        "POST /admin/login/ HTTP/1.1",
        f"Host: 127.0.0.1:{PORT}",
        f"Cookie: csrftoken={token}",
        "Content-Type: application/x-www-form-urlencoded",
        f"Content-Length: {len(body)}",
    ]
    return "\r\n".join([*head, "", body]).encode()


def search(spandrel: Path, python: Path, folder: Path, user: str) -> Path | None:
    """Runs the campaign until it keeps a test that logs in as `user`. Spandrel is never told the name."""
    (folder / "login").write_bytes(login_request(SEED_NAME))
    options = f"run -o out -V {LIMIT_SECONDS} -i login --with site --connect {PORT} --focus sqlite3_bind*"
    command = [*options.split(), "--", str(python), "site/manage.py", "runserver", "--noreload", "--nothreading"]
    print("$ spandrel", *command, flush=True)
    wanted, found = login_request(user), None
    with subprocess.Popen([spandrel, *command], cwd=folder) as campaign:
        while not found and campaign.poll() is None:
            time.sleep(0.2)
            found = next((path for path in folder.glob("out/tests/*/request") if path.read_bytes() == wanted), None)
        campaign.send_signal(signal.SIGINT)
    return found


def report(spandrel: Path, folder: Path, user: str) -> str:
    lines = run(spandrel, "log", "out", "--json", "--kind", "survey,exploration,lift", folder=folder).splitlines()
    events: list[dict[str, Any]] = [json.loads(line) for line in lines]
    lift = next(event for event in events if any(f'"{user}"' in value for value in event.get("values", [])))
    unit = next(event for event in events if event["kind"] == "exploration" and event["job"] == lift["job"])
    system_ms = events[0]["micros"] / 1000
    unit_ms = unit["micros"] / 1000 / unit["unit_runs"]
    return (
        f"system run {lift['first_run']}: {lift['verdict']}; a system run takes {system_ms:.1f} ms and "
        f"a unit run {unit_ms:.2f} ms, {system_ms / unit_ms:.0f} times less"
    )


def main() -> None:
    hashers = sys.argv[3:] or list(SETTINGS)
    if len(sys.argv) < 3 or not set(hashers) <= set(SETTINGS):
        sys.exit(__doc__)
    spandrel, root = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    root.mkdir(parents=True, exist_ok=True)
    python = install_django(root)
    results = []
    for hasher in hashers:
        folder = root / hasher
        shutil.rmtree(folder, ignore_errors=True)
        user = "".join(secrets.choice(string.ascii_lowercase) for _ in range(8 + secrets.randbelow(8)))
        create_site(python, folder / "site", SETTINGS[hasher], user)
        began = time.monotonic()
        found = search(spandrel, python, folder, user)
        if not found:
            sys.exit(f"{hasher} hasher: the name {user} was not found; see `spandrel status {folder / 'out'}`")
        seconds = time.monotonic() - began
        results.append(f"{hasher} hasher: found {user} in {seconds:.0f} s, in {found}")
        results.append(f"  {report(spandrel, folder, user)}")
    print("", *results, sep="\n")


if __name__ == "__main__":
    main()
