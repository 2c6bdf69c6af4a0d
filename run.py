"""Set up gaszoo in .venv, then run a gaszoo command or the tests. Needs only Python 3.11+.

python3 run.py demo
python3 run.py tests [pytest options]
python3 run.py lint
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# The release that the shipped weights were trained and tested with.
TORCH = "torch==2.13.0"


def set_up(extra: str) -> None:
    stamp = ENVIRONMENT / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing gaszoo into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    install = [PYTHON, "-m", "pip", "install", "--quiet", TORCH, "--editable", f"{ROOT}[{extra}]"]
    subprocess.run(install, check=True)
    # Optional, and some platforms have no wheel of it.
    optional = [PYTHON, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "pyaga8>=0.1.15"]
    subprocess.run(optional, check=False, capture_output=True)
    stamp.write_text(wanted)


def main(command: str = "--help", *options: str) -> None:
    set_up("lint" if command == "lint" else "test")
    if command == "lint":
        for tool in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
            subprocess.run([PYTHON, "-m", *tool], cwd=ROOT, check=True)
        subprocess.run([PYTHON.with_name("lint-imports"), "--no-cache"], cwd=ROOT, check=True)
    elif command == "tests":
        # Two processes, each on one thread, are faster than one on two.
        tests = [PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *options]
        subprocess.run(tests, cwd=ROOT, env={"OMP_NUM_THREADS": "1"} | dict(os.environ), check=True)
    else:
        subprocess.run([PYTHON, "-m", "gaszoo", command, *options], check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything is installed
        sys.exit("gaszoo needs Python 3.11 or newer")
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
