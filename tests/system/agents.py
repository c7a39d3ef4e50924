"""Real agents, each the first process of a pid namespace of its own."""

import os
import re
import signal
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from pprof_file import Profile
from support import CTPROF, OWN_PID_NAMESPACE, run, running, wait_until

NAME = r".+-\d{8}T\d{6}Z\.pb\.gz"
SERVING = ("--listen", "0", "--no-auth")


def stored(folder="windows"):
    return sorted(Path(folder).glob("*.pb.gz"))


def windows(folder="windows"):
    return [Profile(path.read_bytes()) for path in stored(folder)]


def await_windows(count, folder="windows"):
    wait_until(lambda: len(stored(folder)) >= count, f"{count} windows")


def seconds_in(profiles, function):
    return sum(p.total(lambda s: function in s.names, "cpu") for p in profiles) / 1e9


def assert_no_gaps(profiles):
    spans = sorted((p.message.time_nanos, p.message.duration_nanos) for p in profiles)
    assert [start + length for start, length in spans[:-1]] == [start for start, _ in spans[1:]]


class Agent:
    def __init__(self, process, log):
        self.process, self.log_path = process, log
        wait_until(lambda: "Sampling" in self.log or process.poll() is not None, "the agent")
        assert process.poll() is None, self.log
        self.pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        # For running a command where the agent sees it.
        self.inside = ["nsenter", f"--target={self.pid}", "--pid", "--mount", f"--wd={Path.cwd()}"]

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def url(self):
        wait_until(lambda: re.search(r"Listening on .*\n", self.log), "the address")
        return re.search(r"Listening on (.*)", self.log)[1]

    @property
    def address(self):
        host, port = self.url.partition("//")[2].rsplit(":", 1)
        return host, int(port)

    def get(self, path, cafile=None, method="GET", **headers):
        """The status, the body and the headers."""
        secure = urllib.request.HTTPSHandler(
            context=cafile and ssl.create_default_context(cafile=cafile)
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
        request = urllib.request.Request(self.url + path, headers=headers, method=method)
        try:
            with opener.open(request, timeout=60) as reply:
                return reply.status, reply.read(), reply.headers
        except urllib.error.HTTPError as error:
            return error.code, error.read(), error.headers

    def profile(self, path):
        status, body, _ = self.get(path)
        assert status == 200, body
        return Profile(body)

    def pull(self, query):
        return self.profile(f"/debug/pprof/profile?{query}")

    def metrics(self):
        lines = self.get("/metrics")[1].decode().splitlines()
        pairs = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
        return {name: float(value) for name, value in pairs}

    def run(self, *command):
        return run(*self.inside, *command).stdout

    def running(self, *command):
        return running(*self.inside, *command)

    def stop(self, how=signal.SIGTERM):
        os.kill(self.pid, how)
        return self.process.wait(60)


@contextmanager
def agent(*options, prefix=(), kind=Agent, **more):
    """`prefix` runs inside the namespace, and must exec the rest."""
    log = Path(f"agent-{len(list(Path().glob('agent-*.log')))}.log").resolve()
    command = [*OWN_PID_NAMESPACE, *prefix, CTPROF, "agent", *options]
    with log.open("w") as said, running(
        *command, stdout=subprocess.DEVNULL, stderr=said, **more
    ) as process:
        yield kind(process, log)


def storing(*options, **more):
    return agent("--dir", "windows", "--interval", "1s", *options, **more)


def refused(*options, status):
    """What an agent says that does not start."""
    return run(*OWN_PID_NAMESPACE, CTPROF, "agent", *options, status=status).stderr
