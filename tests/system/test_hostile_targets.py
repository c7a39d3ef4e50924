"""What a profiled process can put in the way of ctprof, which is root."""

import lzma
import os
import shutil
import stat
import struct
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
from perf_files import zstd_frame
from support import (
    CHAIN,
    CTPROF,
    NOBODY,
    OWN_PID_NAMESPACE,
    assert_chain,
    assert_share,
    build,
    build_id,
    ctprof,
    load,
    record,
    run,
    running,
    shell,
    wait_until,
)

BRIEFLY = 0.1
SOME = 20


@pytest.fixture
def program(chain):
    return Path(shutil.copy(chain, "program")).resolve()


@contextmanager
def watched_fifo(path):
    """Its writer would get past open() if anyone opened it."""
    os.mkfifo(path)
    with running("sh", "-c", f"echo ready; : > {path}") as writer:
        writer.stdout.readline()
        yield
        assert writer.poll() is None


def test_no_special_file_is_opened(stacks, folder):
    """Programs seek their debug files and split DWARF, and generated code a map and a dump."""
    plants = {
        "fifo": lambda place: os.link("special", place),
        "link": lambda place: os.symlink(folder / "special", place),
        "zeros": lambda place: os.mknod(place, stat.S_IFCHR | 0o666, os.makedev(1, 5)),
    }
    dump = build("false_dump.c", "-shared", "-fPIC", name="dump.so")
    os.makedirs("debug/.build-id/00")
    script = "mount --bind debug /usr/lib/debug"
    with watched_fifo("special"):
        for number, (kind, plant) in enumerate(plants.items()):
            os.mkdir(kind)
            flags = ["-gsplit-dwarf", f"-Wl,--build-id=0x00{number:014}"]
            build("chain.c", *flags, name=f"{kind}/program")
            (split,) = Path(kind).glob("*.dwo")
            detach = "objcopy --strip-debug --add-gnu-debuglink=debug program stripped"
            shell(f"rm {split.name}; : > debug; {detach}; rm debug", cwd=kind)
            for name in ("debug", "program.dwp", split.name, "perf-1.map", "jit-1.dump"):
                plant(f"{kind}/{name}")
            plant(f"debug/.build-id/00/{number:014}.debug")
            os.link(stacks, f"{kind}/stacks")
            os.link(dump, f"{kind}/dump.so")
            jit = "mount --bind . /tmp; LD_PRELOAD=./dump.so exec ./stacks generated_code 0.05"
            script += f"; cd {kind}; ./program 0.02; ./stripped 0.02"
            script += f"; unshare --mount --pid --fork sh -c '{jit}'; cd .."
        profile = record("--", "unshare", "--mount", "sh", "-ec", script)
    assert_chain(profile, *CHAIN, least=SOME)
    assert len({sample.labels["pid"] for sample in profile.within("[anonymous code]")}) == 3


def test_a_link_does_not_lead_out_of_a_containers_root(folder):
    os.mkdir("root")
    build("chain.c", "-static")
    shell("objcopy --only-keep-debug program program.debug; strip program")
    shell("objcopy --add-gnu-debuglink=program.debug program")
    os.rename("program", "root/program")
    os.symlink(folder / "program.debug", "root/program.debug")
    os.mkdir("root/.debug")
    os.symlink("../../program.debug", "root/.debug/program.debug")
    profile = record("--", "chroot", "root", "/program", BRIEFLY)
    assert profile.total() >= SOME and not profile.within("inner")
    os.replace("program.debug", "root/program.debug")
    assert_chain(record("--", "chroot", "root", "/program", BRIEFLY), *CHAIN, least=SOME)


def with_section(program, name, contents, is_compressed=True):
    """objcopy would look into a compressed section, so the flag is set afterwards."""
    Path("section").write_bytes(contents)
    run("objcopy", f"--remove-section={name}", f"--add-section={name}=section", program)
    data = bytearray(program.read_bytes())
    place = data.index(struct.pack("<QQ", data.index(contents), len(contents)))
    struct.pack_into("<Q", data, place - 16, 0x800 * is_compressed)
    program.write_bytes(data)


def zlib_bomb(megabytes):
    packer = zlib.compressobj()
    first, later = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    checksum = ((megabytes << 20) % 65521) << 16 | 1
    return first + later * (megabytes - 1) + b"\3\0" + checksum.to_bytes(4, "big")


def compressed(kind, megabytes):
    packed = zlib_bomb(megabytes) if kind == 1 else zstd_frame(b"", b"\0", 8 * megabytes)
    return struct.pack("<QQQ", kind, megabytes << 20, 1) + packed


def xz_bomb(megabytes):
    """Copies of one block, and no end."""
    stream = lzma.compress(bytes(1 << 20), preset=0)
    index_size = 4 * (struct.unpack("<I", stream[-8:-4])[0] + 1)
    return stream[:12] + stream[12 : -12 - index_size] * megabytes


def test_sections_that_inflate_hugely_cost_only_lines(chain):
    for kind, name in enumerate(("zlib", "zstd"), 1):
        program = Path(shutil.copy(chain, name))
        with_section(program, ".debug_frame", compressed(kind, 190))
        with_section(program, ".debug_str", compressed(kind, 3000))
    with_section(Path(shutil.copy(chain, "xz")), ".gnu_debugdata", xz_bomb(1000), False)
    script = "./zlib 0.05; ./zstd 0.05; ./xz 0.05; sleep 0.3; grep VmHWM /proc/$PPID/status"
    profile = record("--", "sh", "-ec", script)
    assert int(profile.stdout.split()[-2]) < 190 << 10
    assert profile.stderr.count("its compressed DWARF would take over 2 GB") == 2
    assert "xz: its MiniDebugInfo (.gnu_debugdata) is damaged, or too large" in profile.stderr
    assert_chain(profile, *CHAIN, least=SOME)


def test_the_cache_keeps_holes_and_what_a_folder_hid(chain):
    os.mkdir("hidden", 0o700)
    program = Path(shutil.copy(chain, "hidden"))
    os.truncate(program, 4 << 30)
    record("--no-symbolize", "--binary-cache", "cache", "--", program, BRIEFLY, umask=0o022)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path("cache").glob("*/*")}
    assert modes["chain"] == 0o600 and modes["libc.so.6"] == 0o644
    stored = Path("cache", build_id(chain), "chain")
    assert stored.stat().st_size == 4 << 30 and stored.stat().st_blocks < 10000
    with stored.open("rb") as copy:
        assert copy.read(chain.stat().st_size) == chain.read_bytes()


def test_what_was_cached_for_one_user_names_no_other_users_frames(program):
    """The forged copy has the same path, code and build id, and more symbols."""
    shell("strip -o honest program; objcopy --redefine-sym inner=forged program")
    os.chown(program, NOBODY, NOBODY)
    ctprof("record", "--no-symbolize", "--binary-cache", "cache", "--", program, BRIEFLY)
    assert list(Path("cache").glob("private/*/program"))
    os.replace("honest", program)
    record("--no-symbolize", "--binary-cache", "cache", "--", program, BRIEFLY)
    ctprof("symbolize", "out.pb.gz", "--binary-cache", "cache", "-o", "named.pb.gz")
    assert_share(load("named.pb.gz").samples, lambda s: "forged" not in s.names, least=SOME)


def test_no_command_prints_what_could_act_on_a_terminal(program):
    evil = "\x1b[2J\x9b\u202e\x7f\u200f\r"
    run(
        "objcopy",
        "--strip-debug",
        f"--redefine-sym=inner=f{evil}",
        "--strip-symbol=middle",
        program,
    )
    os.rename(program, evil)
    path = f"{evil}.pb.gz"
    views = ("top", "flame", "heatmap", "events", "threads", "devices", "info")
    commands = [
        ["record", "-o", path, "--timeline", "--stats=-", "--per-device", f"{evil}.d"]
        + ["--", f"./{evil}", BRIEFLY],
        ["convert", path, "-o", f"{evil}.trace.json"],
        *(["report", path, f"--view={view}", *more] for view in views for more in ([], ["--json"])),
        *(["report", f"{evil}.trace.json", "--view=events", *more] for more in ([], ["--json"])),
        *(["convert", path, f"--to={to}", "-o-"] for to in ("folded", "textproto", "trace")),
        ["report", path, "--base", path, f"--label={evil}={evil}"],
        ["view", path, "--html=-"],
        ["archive", path, "--binary-cache", f"{evil}.cache"],
        ["symbolize", path, "-o", f"{evil}.named"],
    ]
    for words in commands:
        done = ctprof(*words, text=False, errors=None, status=int("--base" in words))
        printed = (done.stdout + done.stderr).decode()
        assert not set(printed) & set(evil) - set("[2J"), words
    assert f"f{evil}" in {name for sample in load(path).samples for name in sample.names}
    for words in (
        [evil],
        ["report", f"--{evil}"],
        ["report", evil],
        ["record", "-e", evil, "true"],
    ):
        assert r"\x1b[2J\xc2\x9b\xe2\x80\xae\x7f" in ctprof(*words, status=None).stderr


def test_an_agent_samples_on_while_nobody_reads_its_log():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    words = [*OWN_PID_NAMESPACE, CTPROF, "agent", "--dir=windows", "--interval=1s"]
    with running(*words, stderr=writer), open(reader) as log:
        os.close(writer)
        wait_until(lambda: list(Path().glob("windows/*.pb.gz")), "a window")
        assert next(line for line in log if line != "\n").startswith("Sampling this host")
