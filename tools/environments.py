"""Virtual environments for the scripts that have to work in a fresh clone."""

import os
import subprocess
import sys
from pathlib import Path

from projects import REPOSITORY


def create(folder: Path, *requirements: str, python: str = sys.executable) -> Path:
    """Returns the folder of the environment's programs."""
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not programs.exists():
        subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run(
        [programs / "python", "-m", "pip", "install", "--quiet", *requirements],
        check=True,
    )
    return programs


def for_development(name: str, extras: str, *others: str) -> Path:
    """This checkout, installed for editing. Only a new setup.cfg installs it again."""
    folder = REPOSITORY / name
    stamp, wanted = folder / "installed.cfg", (REPOSITORY / "setup.cfg").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {folder}", flush=True)
        create(folder, "--editable", f"{REPOSITORY}{extras}", *others)
        stamp.write_bytes(wanted)
    return folder / ("Scripts" if os.name == "nt" else "bin")
