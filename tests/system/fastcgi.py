"""Runs PHP-FPM on a socket in the present folder, and sends it requests."""

import socket
import struct
from contextlib import contextmanager
from pathlib import Path

from support import running, wait_until

BEGIN_REQUEST, PARAMS, STDIN = 1, 4, 5
RESPONDER = 1


def packet(kind, body=b""):
    return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body


def request(script, query=""):
    pairs = {"SCRIPT_FILENAME": str(script), "REQUEST_METHOD": "GET", "QUERY_STRING": query}
    parameters = b"".join(
        struct.pack(">II", len(name) | 1 << 31, len(value) | 1 << 31) + (name + value).encode()
        for name, value in pairs.items()
    )
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("fpm.socket")
        connection.sendall(
            packet(BEGIN_REQUEST, struct.pack(">H6x", RESPONDER))
            + packet(PARAMS, parameters)
            + packet(PARAMS)
            + packet(STDIN)
        )
        return connection.makefile("rb").read()


@contextmanager
def serving(fpm, *options, requests_per_worker=0):
    folder = Path.cwd()
    Path("fpm.conf").write_text(
        f"[global]\nerror_log = {folder}/fpm.log\n[www]\nuser = nobody\n"
        f"listen = {folder}/fpm.socket\npm = static\npm.max_children = 2\n"
        f"pm.max_requests = {requests_per_worker}\n"
    )
    with running(fpm, "--nodaemonize", "-y", folder / "fpm.conf", *options) as master:
        log = Path("fpm.log")
        wait_until(lambda: log.exists() and "ready to handle" in log.read_text(), "PHP-FPM")
        yield master
