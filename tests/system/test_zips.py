"""Libraries that are mapped from inside a zip."""

import shutil
import struct
import zipfile
from pathlib import Path

import pytest
from formats import PERF, convert
from support import (
    assert_chain,
    assert_mostly_in_kernel,
    assert_share,
    build,
    ctprof,
    line_of,
    load,
    record,
    run,
)

NAMES = {"first": 200, "second": 3000}  # each library's function, and the size of its frame


@pytest.fixture(scope="module")
def parts(programs):
    flags = ["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-Wl,-e,enter_library"]
    for name, size in NAMES.items():
        macros = [f"-DLIBRARY={name}", f"-DLIBRARY_FRAME={size}"]
        build("zipped.c", *macros, *flags, name=programs / f"lib{name}.so")
    build("zipped.c", name=programs / "zipped")
    return programs


def pack(parts, launcher=b"", names=NAMES):
    """Writes app.apk, aligned as zipalign does it. Returns the command that calls each library."""
    offsets = []
    with zipfile.ZipFile("members.zip", "w") as archive:
        archive.writestr("manifest", "text " * 1000, zipfile.ZIP_DEFLATED)
        for name in names:
            member = zipfile.ZipInfo(f"lib/lib{name}.so")
            padding = -(len(launcher) + archive.fp.tell() + 34 + len(member.filename)) % 4096
            padding -= 20 * (zipfile.ZIP64_LIMIT == 1)
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            contents = (parts / f"lib{name}.so").read_bytes()
            archive.writestr(member, contents)
            offsets.append(len(launcher) + archive.fp.tell() - len(contents))
        archive.comment = b"signed"
    Path("app.apk").write_bytes(launcher + Path("members.zip").read_bytes())
    return [parts / "zipped", "app.apk", *offsets]


def assert_named(profile):
    line = line_of("zipped.c", "the call out of the zip")
    for name in NAMES:
        chain = ["main", "call_library", "enter_library", name, "called_back"]
        assert_share(profile.within(name), lambda s: s.has(*chain) and s.is_whole)
        (at,) = {at for at in profile.locations if at.lines and at.lines[0].name == name}
        assert (at.file, at.lines[0].line) == (f"{Path.cwd()}/app.apk!/lib/lib{name}.so", line)
    assert_chain(profile, "called_back")


@pytest.mark.statistical
@pytest.mark.parametrize("kind", ["plain", "zip64", "after a script", "after an executable"])
def test_live(parts, kind, monkeypatch):
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    launchers = {
        "after a script": b"#!/bin/sh\n",
        "after an executable": Path("/bin/true").read_bytes(),
    }
    profile = record("--", *pack(parts, launchers.get(kind, b"")))
    assert_named(profile)
    assert_mostly_in_kernel(profile)


@pytest.mark.statistical
def test_in_a_container_that_is_gone(parts):
    program, _, *offsets = pack(parts)
    script = f"mount -t tmpfs none /mnt; cp app.apk /mnt; exec {program} /mnt/app.apk $*"
    profile = record("--", "unshare", "--mount", "sh", "-ec", script, "sh", *offsets)
    for name in NAMES:
        assert_share(profile.within(name), lambda s: s.has(name, "called_back") and s.is_whole)


def test_named_later_from_the_zip_or_from_an_archive(parts):
    command = pack(parts)
    Path("app.apk").chmod(0o600)
    record("--no-symbolize", "--", *command)
    ctprof("symbolize", "out.pb.gz", "-o", "named.pb.gz")
    assert_named(load("named.pb.gz"))
    ctprof("archive", "out.pb.gz", "--binary-cache", "cache", status=None)
    assert {path.stat().st_mode & 0o77 for path in Path("cache").rglob("libfirst.so")} == {0}
    Path("app.apk").unlink()
    ctprof("symbolize", "out.pb.gz", "-o", "archived.pb.gz", "--binary-cache", "cache")
    assert_named(load("archived.pb.gz"))


@pytest.mark.statistical
@pytest.mark.parametrize("launcher", [None, "/bin/true"])
def test_perf_data(parts, launcher):
    launcher = Path(launcher).read_bytes() if launcher else b""
    options = "record -N --no-bpf-event -o perf.data -e cpu-clock -F 999 --call-graph dwarf --"
    run(PERF, *options.split(), *pack(parts, launcher))
    assert_named(convert("perf.data"))
    Path("cache").mkdir()
    shutil.copy("app.apk", "cache")
    pack(parts, launcher, reversed(NAMES))
    replaced = convert("perf.data")
    assert not replaced.within("first") and not replaced.within("second")
    assert_share(replaced.within("called_back"), lambda s: s.is_marked)
    assert_named(convert("perf.data", "--binary-cache", "cache"))
