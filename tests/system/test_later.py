"""Naming later and elsewhere: --no-symbolize, archive, symbolize and the binary cache."""

import collections
import gzip
import os
import re
import shutil
from pathlib import Path

import pytest
from support import (
    CHAIN,
    CTPROF,
    DATA,
    NOBODY,
    assert_chain,
    assert_lines,
    build,
    build_id,
    ctprof,
    let_work,
    load,
    pprof_path,
    record,
    run,
    running,
    shell,
)

DETACH = "objcopy --only-keep-debug program debug; objcopy -S --add-gnu-debuglink=debug program"
DD = "dd if=/dev/urandom of=/dev/null bs=64k count=1000"


def elsewhere():
    """Hides this machine's debug files and kernel symbols from a command."""
    script = 'mount -t tmpfs none /usr/lib/debug; mount -o bind /dev/null /proc/kallsyms; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def symbolize(*arguments, prefix=()):
    done = run(*prefix, CTPROF, "symbolize", "out.pb.gz", "-o", "named.pb.gz", *arguments)
    profile = load("named.pb.gz")
    profile.stderr = done.stderr
    return profile


def archive(**options):
    return ctprof("archive", "out.pb.gz", "--binary-cache", "cache", **options)


def contents(profile):
    samples = collections.Counter()
    for sample in profile.samples:
        stack = tuple((at.address, at.file, at.lines) for at in sample.locations)
        for name, value in sample.values.items():
            samples[stack, tuple(sample.labels.items()), name] += value
    header = profile.message
    return (
        samples,
        profile.mappings,
        profile.comments,
        profile.types,
        header.time_nanos,
        header.duration_nanos,
        header.period,
    )


def test_archive_here_and_symbolize_elsewhere():
    program = build("chain.c")
    raw = record("--no-symbolize", "--", "sh", "-c", f"{program}; {DD}")
    assert not [
        at for at in raw.locations if at.lines and at.mapping and at.mapping.build_id and at.address
    ]
    assert not raw.mappings[0].has_functions and "ctprof symbolize out.pb.gz" in raw.stderr
    here = symbolize()
    archive()
    program.unlink()
    there = symbolize("--binary-cache", "cache", prefix=elsewhere())
    assert contents(there) == contents(here) and there.total() == raw.total()
    assert_chain(there, *CHAIN)
    assert_lines(there)
    assert there.within("vfs_read") and there.within("__libc_start_call_main")
    nothing = symbolize(prefix=elsewhere())
    assert (
        "program: no file that matches" in nothing.stderr
        and "[kernel.kallsyms]: " in nothing.stderr
    )
    assert nothing.total() == raw.total()


def test_archived_kernel_symbols_hide_the_slide():
    kernel = next(
        m
        for m in record("--binary-cache", "cache", "--", *DD.split()).mappings
        if m.file == "[kernel.kallsyms]"
    )
    assert (
        Path(f"cache/{kernel.build_id}/kallsyms")
        .read_text()
        .startswith("ffffffff81000000 T _text\n")
    )


def test_what_we_write_we_read_back_whole(chain):
    named = record("--timeline", "-e", "faults", "--", "sh", "-c", f"{chain}; {DD}")
    assert contents(symbolize()) == contents(named)
    assert contents(symbolize(prefix=elsewhere())) == contents(named)
    piped = ctprof(
        "symbolize",
        "-",
        "-o",
        "-",
        input=gzip.decompress(Path("out.pb.gz").read_bytes()),
        text=False,
        errors=None,
    )
    Path("piped.pb.gz").write_bytes(piped.stdout)
    assert contents(load("piped.pb.gz")) == contents(named)


@pytest.mark.parametrize(
    "make",
    [
        "$cc -Wl,--build-id=none",
        "$cc -gsplit-dwarf",
        "$cc -gsplit-dwarf -gdwarf-4; dwp -e program; rm *.dwo",
        f"$cc; chown {NOBODY} program",
        "$cc; cp program twin; dwz -m shared program twin",
        f"$cc; {DETACH}",
    ],
)
@pytest.mark.parametrize("at_once", [False, True])
def test_all_that_names_need_is_archived(make, at_once):
    os.mkdir("build")
    source = DATA.parent / "workloads" / "chain.c"
    shell(f"cc='gcc -O2 -g -fno-optimize-sibling-calls {source} -o program'; {make}", cwd="build")
    record(
        "--no-symbolize", *(["--binary-cache", "cache"] if at_once else []), "--", "build/program"
    )
    if not at_once:
        archive()
    shutil.rmtree("build")
    assert_lines(symbolize("--binary-cache", "cache"))


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_rebuilt_program_is_not_taken_for_the_recorded_one(flags):
    record("--no-symbolize", "--", build("chain.c", *flags))
    build("chain.c", "-Dinner=other", "-O1", *flags)
    assert "program: it is gone, or has changed" in archive(status=1).stderr
    named = symbolize("--binary-cache", "cache")
    assert not named.within("other") and named.within("__libc_start_main")


def test_a_build_id_that_another_user_claims_names_only_their_frames():
    for name in ("honest", "claimed"):
        build("chain.c", "-Wl,--build-id=0x0123456789abcdef", f"-Dinner={name}", name=name)
    os.chown("claimed", NOBODY, NOBODY)
    record("--no-symbolize", "--binary-cache", "cache", "--", "sh", "-c", "./claimed; ./honest")
    shell("rm honest claimed")
    named = symbolize("--binary-cache", "cache")
    assert os.listdir("cache/0123456789abcdef") == ["honest"]
    for name in ("honest", "claimed"):
        assert {sample.labels["comm"] for sample in named.within(name)} == {name}


def test_a_deleted_program_that_still_runs_is_archived():
    program = build("chain.c")
    with running(program, 60) as target:
        let_work(target.pid, 0.02)
        program.unlink()
        record("--no-symbolize", "-p", target.pid, "-d", "0.4")
        archive()
    assert_lines(symbolize("--binary-cache", "cache"))


def test_a_stripped_programs_profile_is_named_anew():
    identifier = build_id(build("chain.c"))
    shell(f"strip -o bare program; mkdir -p cache/{identifier}; mv program cache/{identifier}")
    assert not record("--", "./bare").within("inner")
    assert_lines(symbolize("--binary-cache", "cache"))
    assert_lines(record("--binary-cache", "cache", "--", "./bare"))


@pytest.mark.parametrize("indexed", [False, True])
def test_simpleperfs_layout(indexed):
    program = build("chain.c")
    record("--no-symbolize", "--", "sh", "-c", f"{program}; {DD}")
    place = "odd/place/app" if indexed else str(program)[1:]
    os.renames(program, f"binary_cache/{place}")
    if indexed:
        Path("binary_cache/build_id_list").write_text(
            f"0x{build_id(f'binary_cache/{place}')}={place}\r\n"
        )
    # As from another boot, with another slide.
    symbols = [line.split(" ", 1) for line in Path("/proc/kallsyms").read_text().splitlines()]
    Path("binary_cache/kallsyms").write_text(
        "".join(f"{max(int(a, 16) - 0x200000, 0):016x} {rest}\n" for a, rest in symbols)
    )
    named = symbolize("--binary-cache", "binary_cache", prefix=elsewhere())
    assert_lines(named)
    assert (
        sum(s.values["samples"] for s in named.within("vfs_read") if "do_syscall_64" in s.names)
        > 50
    )


@pytest.mark.parametrize(
    "then",
    ["true", DETACH],
)
def test_the_cache_is_a_pprof_binary_path(then):
    program = build("chain.c")
    shell(then)
    record("--no-symbolize", "--binary-cache", "cache", "--", program)
    shell("rm -f program debug")
    environment = os.environ | {"PPROF_BINARY_PATH": os.path.abspath("cache")}
    said = run(pprof_path(), "-raw", "out.pb.gz", env=environment)
    # Go's own build of pprof cannot read build ids, and so only says which file it found.
    assert re.search(
        rf"cache/{load('out.pb.gz').mappings[0].build_id}/program", said.stdout + said.stderr
    )


def test_the_first_released_cache_still_serves():
    shutil.unpack_archive(DATA / "cache-1.tar.gz")
    named = symbolize("--binary-cache", "cache", prefix=elsewhere())
    assert {"shared_leaf", "private_leaf", "do_syscall_64"} <= {
        n for s in named.samples for n in s.names
    }


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "make, said",
    [
        (lambda sound: b"", "empty"),
        (lambda sound: sound[:900], "cut short"),
        (lambda sound: gzip.decompress(sound)[:-3], "cut short"),
        (lambda sound: gzip.compress(bytes(1 << 24)), "not a pprof file"),
        (lambda sound: b"main;work 12\n", "not a pprof file"),
        (
            lambda sound: gzip.decompress(sound) + b"\x12\x05\x08\xff\x7f\x10\x01",
            "no location 16383",
        ),
    ],
)
def test_a_bad_profile_is_refused_by_name(make, said):
    Path("bad.pb.gz").write_bytes(make((DATA / "profile-1.pb.gz").read_bytes()))
    Path("kept").write_text("earlier")
    message = ctprof("symbolize", "bad.pb.gz", "-o", "kept", status=1).stderr
    assert "bad.pb.gz" in message and said in message and Path("kept").read_text() == "earlier"


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "words, status, said",
    [
        ("symbolize a", 2, "-o OUT"),
        ("symbolize a b -o c", 2, "one profile"),
        ("symbolize a -o c", 1, "cannot read a"),
        ("symbolize a -o c --binary-cache nowhere", 1, "no binary cache nowhere"),
        ("archive a", 2, "--binary-cache"),
        ("archive --binary-cache c", 2, "name a profile"),
    ],
)
def test_refusals(words, status, said):
    assert said in ctprof(*words.split(), status=status).stderr and not os.listdir()


@pytest.mark.parametrize("detach", [False, True])
def test_a_cache_lends_no_names_to_other_code_with_the_same_build_id(detach):
    same_id = "-Wl,--build-id=0x0123456789abcdef"
    build("chain.c", same_id)
    shell(DETACH if detach else "true")
    record("--binary-cache", "cache", "--", "./program")
    other = build("chain.c", same_id, "-O1", "-s", name="other")
    assert not record("--binary-cache", "cache", "--", other).within("inner")
    assert not symbolize("--binary-cache", "cache").within("inner")


def test_an_unstripped_copy_without_a_build_id_is_known_by_its_code():
    os.mkdir("cache")
    build("chain.c", "-Wl,--build-id=none", name="cache/program")
    shell("strip -o program cache/program")
    assert_lines(record("--binary-cache", "cache", "--", "./program"))


def test_a_debug_file_that_turns_up_later_is_archived():
    Path("large.c").write_text("char large[1 << 20] = { 1 };")
    build("chain.c", "large.c")
    shell(f"{DETACH}; mv debug hidden")
    record("--no-symbolize", "--binary-cache", "cache", "--", "./program")
    shell("mv hidden debug")
    archive()
    shell("rm program debug")
    assert_lines(symbolize("--binary-cache", "cache"))


def test_a_wrong_split_file_is_not_archived_and_spoils_no_profile():
    build("chain.c", "-c", "-gsplit-dwarf", name="chain.o")
    named = record("--", build("chain.o"))
    shell("mv chain.dwo right")
    build("chain.c", "-c", "-gsplit-dwarf", "-Dmix=impostor", name="chain.o")
    assert contents(symbolize()) == contents(named)
    record("--no-symbolize", "--", "./program")
    assert ".dwo" in archive(status=1).stderr
    shell("mv right chain.dwo")
    archive()
    shell("rm chain.dwo program")
    assert_lines(symbolize("--binary-cache", "cache"))


def test_another_kernels_kallsyms_is_not_used():
    record("--no-symbolize", "--", *DD.split())
    os.mkdir("cache")
    Path("cache/kallsyms").write_text(
        "".join(
            f"{0xFFFFFFFF81000000 + 4096 * i:x} T {'other' if i else '_text'}\n"
            for i in range(9000)
        )
    )
    assert symbolize("--binary-cache", "cache").within("vfs_read")
    assert not symbolize("--binary-cache", "cache", prefix=elsewhere()).within("other")


@pytest.mark.parametrize("mode, is_public", [(0o755, True), (0o705, False)])
def test_a_copy_lets_in_no_group_that_its_original_shuts_out(mode, is_public):
    program = build("chain.c")
    program.chmod(mode)
    profile = record("--binary-cache", "cache", "--", program, 0.05)
    copy = Path("cache", profile.mappings[0].build_id, "program")
    assert bool(copy.stat().st_mode & 0o004) == is_public
