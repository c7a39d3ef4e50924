"""A real bash or zsh on a terminal, which is asked to complete lines."""

import os
import pty
import re
import select
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# In both, Ctrl-T inserts every match, and the completion is loaded on its first use.
SHELLS = {
    "bash": (
        ["--norc", "--noprofile", "-i"],
        f"""unset HISTFILE; . {BASH_COMPLETION}; bind '"\\C-t": insert-completions'""",
    ),
    "zsh": (
        ["-f", "-i"],
        "fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath); autoload compinit; compinit -u -D; "
        "all() { _main_complete; compstate[insert]=all }; zle -C all complete-word all; "
        "bindkey -e '^T' all",
    ),
}


class Shell:
    def __init__(self, terminal):
        self.terminal = terminal

    def complete(self, line):
        """What may stand in place of the line's last word."""
        os.write(self.terminal, f"{line}\x14\x01printf '<%s>' \x05; echo 'do''ne'\n".encode())
        shown = b""
        while not shown.count(b">done\r\n"):
            assert select.select([self.terminal], [], [], 30)[0], shown
            shown += os.read(self.terminal, 65536)
        assert not re.search(rb"bash: |_\w+:\d+: ", shown), shown
        words = re.findall("<([^<>]*)>", shown.decode().rpartition("'do''ne'")[2])
        return {word.rstrip("/=,") for word in words[line.count(" ") :]}


@contextmanager
def interactive(name, data_folder):
    if not (shutil.which(name) and BASH_COMPLETION.exists()):
        pytest.skip(f"{name} or bash-completion is missing: run tools/install-packages test")
    options, setup = SHELLS[name]
    environment = {"PATH": "/usr/bin:/bin", "TERM": "dumb", "XDG_DATA_DIRS": str(data_folder)}
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(shutil.which(name), [name, *options], environment)
    try:
        os.write(terminal, f"stty cols 5000; {setup}; echo 'rea''dy'\n".encode())
        shown = b""
        while b"ready" not in shown:
            shown += os.read(terminal, 4096)
        yield Shell(terminal)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(terminal)
