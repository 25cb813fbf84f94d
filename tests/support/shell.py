import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def start(*args, env=None):
    command = [sys.executable, "-m", "utils", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", "errors": "replace"}
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | (env or {}), **pipes)


def cli(*args, env=None, timeout=600):
    """(exit status, stdout, stderr) of `python -m utils`."""
    process = start(*args, env=env)
    out, err = process.communicate(timeout=timeout)
    return process.returncode, out, err


def documented(page, opening):
    """The arguments of each `python -m utils` command on this page that begins with `opening`."""
    lines = re.findall(rf"^python -m utils ({opening}.*)", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    assert lines
    return [shlex.split(line, comments=True) for line in lines]


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def copy_of_project(folder):
    """The working tree, as a git repository of its own."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((ROOT / name).read_bytes())
    run("git", "init", "--quiet", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Copy", cwd=folder)
    return folder
