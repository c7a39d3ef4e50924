"""Debug information wherever it is kept, and files that are wrong, damaged or hostile."""

import os
import random
import socket
import struct
from pathlib import Path

import pytest
from agents import agent, windows
from support import (
    CHAIN,
    CTPROF,
    NOBODY,
    OWN_PID_NAMESPACE,
    assert_chain,
    assert_lines,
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

DETACH = "objcopy --only-keep-debug program program.debug; strip program; "
LINK = "objcopy --add-gnu-debuglink=program.debug program; "


@pytest.mark.parametrize(
    "flags, then",
    [
        ("", DETACH + LINK),
        ("", DETACH + LINK + "mkdir .debug; mv program.debug .debug"),
        ("-Wl,--build-id=none", DETACH + LINK),
        ("-fno-asynchronous-unwind-tables", DETACH + LINK),
        ("", "eu-strip -f program.debug program"),
        ("", "objcopy --compress-debug-sections=zlib program"),
        ("", "objcopy --compress-debug-sections=zlib-gnu program"),
        ("", "objcopy --compress-debug-sections=zstd program"),
        ("", 'cp program twin; dwz -m "$PWD/shared.debug" program twin'),
        ("-gdwarf-4", "cp program twin; dwz -m shared.debug program twin; " + DETACH + LINK),
        (
            "",
            "cp program twin; dwz -m z program twin; objcopy --compress-debug-sections=zstd z",
        ),
    ],
)
def test_where_the_dwarf_is(flags, then):
    program = build("chain.c", *flags.split())
    shell(then)
    profile = record("--", program)
    assert_chain(profile, *CHAIN)
    assert_lines(profile)


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-gz", "-ffile-prefix-map={}=."])
def test_split_dwarf(cc, flags, folder):
    build("chain.c", "-c", "-gsplit-dwarf", flags.format(folder), cc=cc, name="chain.o")
    assert_lines(record("--", build("chain.o", cc=cc)))


@pytest.mark.parametrize(
    "cc, version, dwp", [("gcc", 4, "dwp"), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")]
)
def test_a_dwarf_package_with_several_units(cc, version, dwp):
    Path("main.c").write_text(
        """
        int chain_main(int, char **), ran;
        static inline __attribute__((always_inline)) void relay(char **w) { chain_main(1, w); }
        int main(int count, char **words) { relay(words); return ran; }
    """
    )
    flags = ["-c", "-gsplit-dwarf", f"-gdwarf-{version}"]
    build("main.c", *flags, cc=cc, name="main.o")
    build("chain.c", "-Dmain=chain_main", *flags, cc=cc, name="chain.o")
    program = build("main.o", "chain.o", cc=cc)
    shell(f"{dwp} -o program.dwp main.dwo chain.dwo; rm *.dwo")
    profile = record("--", program)
    assert_lines(profile)
    assert_share(profile.within("inner"), lambda s: "relay" in s.names)


def test_a_split_file_of_another_build_is_not_used():
    build("chain.c", "-c", "-gsplit-dwarf", name="chain.o")
    program = build("chain.o")
    build("chain.c", "-c", "-gsplit-dwarf", "-Dmix=impostor", name="chain.o")
    profile = record("--", program)
    assert_chain(profile, *CHAIN)
    assert not profile.within("impostor") and ".dwo" in profile.stderr


def test_a_missing_dwz_file_is_reported():
    program = build("chain.c")
    shell("cp program twin; dwz -m shared.debug program twin; rm shared.debug")
    profile = record("--", program)
    assert_chain(profile, *CHAIN)
    assert "dwz" in profile.stderr


def test_mini_debug_info():
    program = build("chain.c")
    shell(DETACH + "strip -g program.debug; xz program.debug")
    run("objcopy", "--add-section", ".gnu_debugdata=program.debug.xz", program)
    assert_chain(record("--", program), *CHAIN)


def assert_whole_but_unnamed(profile, program):
    inside = [s for s in profile.samples if s.locations[0].file == str(program)]
    assert_share(inside, lambda s: s.names[0].startswith("program+0x") and not s.is_marked, 0.99)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_debug_file_of_another_build_is_not_used(flags):
    program = build("chain.c", *flags)
    shell(DETACH + LINK)
    run(
        "objcopy",
        "--only-keep-debug",
        build("chain.c", "-Dinner=other", *flags, name="other"),
        "program.debug",
    )
    assert_whole_but_unnamed(record("--", program), program)


@pytest.mark.parametrize(
    "plant", [f"chown {NOBODY} program.debug", "rm program.debug; mkfifo program.debug"]
)
def test_a_planted_debug_file_is_not_used(plant):
    program = build("chain.c")
    shell(DETACH + LINK + plant)
    assert_whole_but_unnamed(record("--", program), program)


@pytest.mark.parametrize(
    "between", ["chown 65534 b; ./a; ./b", "./a; ./b", "cp a c; ./c; cp b c; ./c"]
)
def test_one_build_id_for_two_programs(between):
    build("chain.c", "-Wl,--build-id=0x0123456789abcdef", "-Dinner=first", name="a")
    build("chain.c", "-Wl,--build-id=0x0123456789abcdef", "-Dinner=other", name="b")
    profile = record("--", "sh", "-ec", between)
    pids = [
        {sample.labels["pid"] for sample in profile.within(name)} for name in ("first", "other")
    ]
    assert len(pids[1]) == 1 and len(pids[0]) == ("cp" not in between) and pids[0] != pids[1]


def sections(program):
    data = Path(program).read_bytes()
    table, _, _, _, _, _, count, names = struct.unpack_from("<QIHHHHHH", data, 40)
    headers = [struct.unpack_from("<IIQQQQ", data, table + 64 * i) for i in range(count)]
    return {
        data[headers[names][4] + h[0] :].partition(b"\0")[0].decode(): h[4:6] for h in headers
    } | {"headers": (table, 64 * count)}


@pytest.mark.parametrize(
    "section",
    [
        ".debug_info",
        ".debug_abbrev",
        ".debug_line",
        ".debug_rnglists",
        ".symtab",
        ".eh_frame",
        "headers",
    ],
)
def test_damage_costs_at_most_that_objects_names(chain, section):
    start, size = sections(chain)[section]
    for seed in range(6):
        data, chance = bytearray(chain.read_bytes()), random.Random(seed)
        for _ in range(1 + size * seed // 20):
            data[start + chance.randrange(size)] = chance.randrange(256)
        Path(f"damaged-{seed}").write_bytes(data)
        os.chmod(f"damaged-{seed}", 0o755)
    profile = record("--", "sh", "-ec", f"for p in damaged-*; do ./$p 0.05; done; {chain}")
    assert profile.total() > 500
    assert_share(
        [s for s in profile.within("inner") if s.labels["comm"] == "chain"], lambda s: s.has(*CHAIN)
    )


def test_damaged_dwarf_is_reported_and_leaves_the_symbols(chain):
    Path("junk").write_bytes(b"\xff" * 500)
    run("objcopy", "--update-section", ".debug_info=junk", chain, "program")
    profile = record("--", "./program")
    assert_chain(profile, *CHAIN)
    assert "program: its DWARF is damaged" in profile.stderr


def test_a_file_that_shrinks_costs_its_own_names(chain):
    profile = record(
        "--",
        "sh",
        "-ec",
        f"cp {chain} copy; ./copy; truncate -s 5000 copy; {build('chain.c', '-Dinner=intact')}",
    )
    assert "copy: it was rewritten" in profile.stderr and not profile.within("inner")
    assert_chain(profile, "middle", "intact")


def huge_dwarf():
    """4,096 units of 256 kB, in a sparse file."""
    unit = struct.pack("<IHIBB", 256 * 1024 - 4, 4, 0, 8, 1)
    program = build("chain.c")
    data, (start, size) = bytearray(program.read_bytes()), sections(program)[".debug_info"]
    table = sections(program)["headers"][0]
    entry = table + 64 * list(sections(program)).index(".debug_info")
    struct.pack_into("<QQ", data, entry + 24, len(data), size + 4096 * 256 * 1024)
    with open(program, "wb") as file:
        file.write(data + data[start : start + size])
        for _ in range(4096):
            file.write(unit[:-1])
            file.seek(256 * 1024 - len(unit) + 1, os.SEEK_CUR)
        file.truncate()
    return program


def test_a_gigabyte_of_dwarf_is_not_read_whole():
    program = huge_dwarf()
    assert program.stat().st_size > 1 << 30
    # Reading it whole would need more than this limit, and so cost the lines.
    profile = record("--", program, prefix=["prlimit", f"--data={256 << 20}"])
    assert_lines(profile)


def test_dwarf_is_read_without_privileges():
    """The worker is caught while it waits for its queries."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    script = f"exec {CTPROF} --symbol-worker 7<&0"
    with ours, theirs, running("sh", "-c", script, stdin=theirs) as worker:
        status = Path(f"/proc/{worker.pid}/status")
        wait_until(
            lambda: "Seccomp:\t2" in status.read_text() and f"Uid:\t{NOBODY}" in status.read_text(),
            "its sandbox",
        )
        assert (
            "CapPrm:\t0000000000000000" in status.read_text()
            and "NoNewPrivs:\t1" in status.read_text()
        )


def with_debuginfod(server, script):
    """debuginfod binds every address, so it gets a network of its own."""
    environment = os.environ | {
        "DEBUGINFOD_CACHE_PATH": os.path.abspath("downloads"),
        "DEBUGINFOD_URLS": "http://127.0.0.1:8002",
        "no_proxy": "127.0.0.1",
    }
    whole = f"ip link set lo up; {server} > server.log 2>&1 & {script}"
    return run(*OWN_PID_NAMESPACE, "--net", "sh", "-ec", whole, env=environment).stderr


SERVER = (
    "env -u DEBUGINFOD_URLS -u DEBUGINFOD_CACHE_PATH debuginfod -vvv -d :memory: -p 8002 -F served"
)


def when_served(identifier):
    return f"until grep -q 'recorded buildid={identifier}.*atype' server.log; do sleep 0.1; done; "


def test_debuginfod_serves_debug_files_and_their_dwz_file():
    program = build("chain.c")
    shell(
        "mkdir served; cp program twin; dwz -m served/shared -M /nowhere/shared program twin; "
        + DETACH
        + "mv program.debug served"
    )
    ready = when_served(build_id(program)) + when_served(build_id("served/shared"))
    with_debuginfod(
        SERVER,
        f"""{ready}
        {CTPROF} record -o unasked.pb.gz -- {program}; test ! -e downloads
        {CTPROF} record -o asked.pb.gz --debuginfod -- {program}
        rm {program}; unset DEBUGINFOD_URLS
        {CTPROF} symbolize unasked.pb.gz -o later.pb.gz --debuginfod=http://127.0.0.1:8002
    """,
    )
    assert not load("unasked.pb.gz").within("inner")
    assert_lines(load("asked.pb.gz"))
    assert_lines(load("later.pb.gz"))


STAND_IN = """
import http.server, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if sys.argv[1] == "hang":
            time.sleep(1000)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(open(sys.argv[1], "rb").read())
server = http.server.HTTPServer(("127.0.0.1", 8002), Handler)
open("listening", "w").close()
server.serve_forever()
"""


@pytest.mark.parametrize("behaviour, said", [("hang", "debuginfod timed out"), ("other", "")])
def test_a_bad_debuginfod_costs_nothing(behaviour, said):
    program = build("chain.c", "-s")
    build("chain.c", "-Dinner=other", name="other")
    Path("server.py").write_text(STAND_IN)
    script = f"""
        until test -e listening; do sleep 0.05; done
        DEBUGINFOD_TIMEOUT=2 {CTPROF} record --debuginfod -- {program}
    """
    assert said in with_debuginfod(f"python3 server.py {behaviour}", script)
    assert_whole_but_unnamed(load("ctprof.pb.gz"), program)


def test_debuginfod_without_a_server_is_refused():
    done = ctprof("record", "--debuginfod=", "--", "touch", "ran", status=1)
    assert "DEBUGINFOD_URLS" in done.stderr and not os.listdir()


# Debian's libdebuginfod is too old to check signatures. This one tells what it would go by.
TELLING_LIBRARY = """
#include <stdio.h>
#include <stdlib.h>
void *debuginfod_begin(void)
{
    dprintf(2, "certificates: %s\\n", getenv("DEBUGINFOD_IMA_CERT_PATH"));
    return NULL;
}
"""


@pytest.mark.parametrize("given, wanted", [(None, "/etc/keys/ima:/more"), ("/own", "/own")])
def test_debuginfod_gets_the_certificates_that_sudo_drops(given, wanted):
    Path("library.c").write_text(TELLING_LIBRARY)
    run("gcc", "-shared", "-fPIC", "library.c", "-o", "libdebuginfod.so.1")
    script = f"""
        mount -t tmpfs none /etc/debuginfod
        echo 'ima:enforcing http://127.0.0.1:9/' > /etc/debuginfod/a.urls
        echo /etc/keys/ima > /etc/debuginfod/a.certpath
        echo /more > /etc/debuginfod/b.certpath
        unset DEBUGINFOD_IMA_CERT_PATH
        {f"export DEBUGINFOD_IMA_CERT_PATH={given}" if given else ""}
        LD_LIBRARY_PATH=$PWD {CTPROF} record --debuginfod -- {build("chain.c", "-s")} 0.1
    """
    assert f"certificates: {wanted}\n" in run("unshare", "-mn", "sh", "-ec", script).stderr


def test_a_debug_file_that_is_installed_while_the_agent_runs():
    program = build("chain.c")
    shell(DETACH + LINK + "mv program.debug later")
    with agent("--dir", "windows", "--interval", "1s") as tool, running(*tool.inside, program, 99):
        wait_until(lambda: any("program" in p.labels("comm") for p in windows()), "a window")
        assert not any(profile.within("inner") for profile in windows())
        os.rename("later", "program.debug")
        wait_until(lambda: any(profile.within("mix") for profile in windows()), "names")
