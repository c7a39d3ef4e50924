"""Refusals, signals, exit statuses, sudo, and what is printed."""

import os
import pty
import re
import shlex
import shutil
import signal
import stat
from pathlib import Path

import pytest
from pprof_file import Profile
from support import (
    CHAIN,
    CTPROF,
    NOBODY,
    assert_chain,
    build,
    ctprof,
    let_work,
    load,
    record,
    run,
    running,
    shell,
    under_sudo,
    wait_for_command,
    wait_until,
    wait_until_sampling,
)


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "help",
        "record --help",
        "record -h",
        "help record",
        "archive -h",
        "symbolize --help",
    ],
)
def test_help_has_examples(words):
    assert re.search(r"Examples:\n  (sudo )?ctprof ", ctprof(*words.split()).stdout)


@pytest.mark.unprivileged
def test_every_option_in_a_help_is_known():
    for command in re.findall(r"^  (\w+)  +\w", run(CTPROF, "--help").stdout, re.M):
        options = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", run(CTPROF, command, "-h").stdout, re.M)
        assert "--help" in options
        for option in set(options) - {"--help"}:
            # The first -? may become the option's value. The second ends the command.
            said = run(CTPROF, command, option, "-?", "-?", status=2).stderr
            assert f"no option {option}" not in said


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "words, said",
    [
        ("", "Usage"),
        ("recrod", "recrod"),
        ("record", "-p PID"),
        ("record --colour -a", "--colour"),
        ("record -x", "-x"),
        ("record --timeline -xa", "no option -x"),
        ("record -a --web=yes", "--web takes no value"),
        ("record -p", "-p needs a value"),
        ("record -a --sampler ebpf", "auto, bpf or perf"),
        ("record -a --sampler perf --off-cpu", "--off-cpu needs BPF"),
        ("record -a --stack-size 64K", "1K to 60K"),
        ("record -a --sampler bpf --stack-size 8K", "is for the perf sampler"),
        ("record -t nginx", '"nginx"'),
        ("record -p -d 1", '"-d"'),
        ("record -p ''", '""'),
        ("record --cgroup absent --no-children", "--no-children"),
        ("record -p 4194305,,4194306", '"4194305,,4194306"'),
        ("record -p 0", '"0"'),
        ("record -p 12 13", "-p 1234,1240"),
        ("record -p 1 -t 1", "two targets"),
        ("record -p 1 -- true", "two targets"),
        ("record -F 0 -- true", "-F"),
        ("record -F 1e3 -- true", '"1e3"'),
        ("record -d 0 -- true", "-d"),
        ("record -d -1 -- true", '"-1"'),
        ("record -d 5x -- true", '"5x"'),
        ("record --delay soon -- true", '"soon"'),
        ("record -e cycels -- true", "page-faults"),
        ("record --cpu 3-1 -- true", '"3-1"'),
        ("record --max-depth 99999 -- true", "8192"),
        ("record --buffer-size 1T -- true", '"1T"'),
        ("record -o '' -- true", "-o"),
        ("record -o - --web -- true", "--web"),
        ("record -o x --stats x -- true", "--stats"),
    ],
)
def test_wrong_usage(words, said):
    done = ctprof(*shlex.split(words), status=2)
    assert said in done.stderr and not done.stdout and not os.listdir()


@pytest.mark.parametrize(
    "words, said",
    [
        ("-p 4194304", "no process 4194304"),
        ("-t 4194304", "no thread 4194304"),
        ("--cgroup no-such.slice", "no-such.slice"),
        ("--cgroup /etc", "no cgroup /etc"),
        ("--cpu 60000 -- touch ran", "CPU 60000"),
        ("-o missing/out.pb.gz -- touch ran", "no folder missing"),
        ("-o . -- touch ran", "is a folder"),
        ("-o /proc/out.pb.gz -- touch ran", "/proc/out.pb.gz"),
        (f"-o {'x' * 300} -- touch ran", "too long"),
        ("--stats missing/stats.json -- touch ran", "--stats"),
        ("--stats ./ctprof.pb.gz -- touch ran", "where the profile goes"),
        ("--binary-cache /proc/cache -- touch ran", "binary cache /proc/cache"),
        ("-- no-such-program", "cannot run no-such-program"),
        ("-- /etc/passwd", "Permission denied"),
    ],
)
def test_a_refusal_leaves_everything_as_it_was(words, said):
    Path("ctprof.pb.gz").write_text("earlier")
    assert said in ctprof("record", *words.split(), status=1).stderr
    assert os.listdir() == ["ctprof.pb.gz"] and Path("ctprof.pb.gz").read_text() == "earlier"


def test_a_zombie_is_refused():
    with running("true") as target:
        wait_until(lambda: " Z " in Path(f"/proc/{target.pid}/stat").read_text(), "its end")
        assert "already ended" in ctprof("record", "-p", target.pid, status=1).stderr


def test_missing_privileges_name_the_remedy(folder):
    folder.chmod(0o777)
    command = [shutil.copy(CTPROF, folder), "record", "--sampler", "bpf", "--", "touch", "ran"]
    said = run(*command, status=1, user=NOBODY, group=NOBODY).stderr
    assert "sudo" in said and os.listdir() == ["ctprof"]
    assert "CAP_BPF" in run("setpriv", "--bounding-set=-sys_admin,-bpf", *command, status=1).stderr


def test_the_proc_of_another_namespace_is_refused():
    assert "--mount-proc" in run("unshare", "-pf", CTPROF, "record", "--", "true", status=1).stderr


def test_web_without_pprof_is_refused_first():
    environment = {"PATH": "/nowhere", "HOME": "/nowhere"}
    script = 'if [ -d /usr/local/go ]; then /bin/mount -t tmpfs none /usr/local/go; fi; exec "$@"'
    command = [
        shutil.which("unshare"),
        "-m",
        "/bin/sh",
        "-ec",
        script,
        "sh",
        CTPROF,
        "record",
        "--web",
        "/bin/true",
    ]
    assert "apt install golang-go" in run(*command, status=1, env=environment).stderr
    assert not os.listdir()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_writes_the_profile(chain, number):
    defaults = ["env", "--default-signal"]
    with running(chain, 60) as target, running(
        *defaults, CTPROF, "record", "-p", target.pid
    ) as tool:
        wait_until_sampling(tool.pid)
        let_work(target.pid, 0.3)
        tool.send_signal(number)
        assert tool.wait(30) == 0 and target.poll() is None
    assert_chain(load("ctprof.pb.gz"), *CHAIN)


def test_a_signal_reaches_the_command(chain):
    with running(CTPROF, "record", "--", chain, 60) as tool:
        let_work(wait_for_command(tool.pid), 0.3)
        tool.terminate()
        assert tool.wait(30) == 128 + signal.SIGTERM
    assert_chain(load("ctprof.pb.gz"), *CHAIN)


def test_sigkill_leaves_no_file_and_spares_the_target(chain):
    with running(chain, 60) as target, running(CTPROF, "record", "-p", target.pid) as tool:
        wait_until_sampling(tool.pid)
        tool.kill()
        tool.wait()
        let_work(target.pid, 0.1)
    assert not os.listdir()


def test_the_command_starts_as_if_we_were_not_there():
    script = "ulimit -n; ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; cat; exit 7"
    limited = ["sh", "-c", 'ulimit -Sn 500; exec "$@"', "sh"]
    alone = run(*limited, "sh", "-c", script, status=7, input="typed\n").stdout
    assert (
        record("--", "sh", "-c", script, prefix=limited, status=7, input="typed\n").stdout == alone
    )


def test_an_idle_target_gives_an_empty_profile_and_advice():
    with running("sleep", 60) as target:
        wait_until(lambda: "(sleep) S" in Path(f"/proc/{target.pid}/stat").read_text(), "its sleep")
        profile = record("-p", target.pid, "-d", "200ms")
    assert not profile.samples and "no samples" in profile.stderr
    assert profile.comments[0].startswith("# Device 1 of 1: cpu")


def test_a_target_that_ends_during_the_delay():
    assert "during --delay" in record("--delay", "1m", "--", "true").stderr


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_stdout_carries_the_profile_alone(chain, name):
    done = ctprof("record", "-o", name, "--", chain, text=False, errors=None)
    assert_chain(Profile(done.stdout), *CHAIN)
    assert not os.listdir()


def test_devices_pipes_and_links_are_written_through(chain):
    os.mknod("null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    Path("link").symlink_to("real.pb.gz")
    ctprof("record", "-o", "link", "--stats", "null", "--", chain)
    run("bash", "-c", f"{CTPROF} record -o >(cat > piped.pb.gz) -- {chain}; wait $!")
    assert Path("link").is_symlink() and Path("null").is_char_device()
    assert_chain(load("real.pb.gz"), *CHAIN)
    assert_chain(load("piped.pb.gz"), *CHAIN)


def test_another_users_link_is_not_followed():
    Path("precious").write_text("kept")
    Path("planted").symlink_to("precious")
    os.lchown("planted", NOBODY, NOBODY)
    assert "symbolic link" in ctprof("record", "-o", "planted", "--", "true", status=1).stderr
    assert Path("precious").read_text() == "kept"


def test_a_full_disk_does_not_cost_the_recording(chain, folder):
    script = f"""
        mkdir small; mount -t tmpfs -o size=8k none small; echo earlier > small/out.pb.gz
        ! cat /dev/zero > small/filler
        ! TMPDIR={folder} {CTPROF} record -o small/out.pb.gz -- {chain}
        grep -q earlier small/out.pb.gz
    """
    said = run("unshare", "--mount", "sh", "-ec", script).stderr
    assert "cannot write small/out.pb.gz: No space left" in said
    assert_chain(load(re.search(r"the profile is in (\S+)", said)[1]), *CHAIN)


def test_under_sudo_files_and_the_command_are_the_callers(folder):
    refused = ctprof("record", "--", "true", status=1, env=under_sudo()).stderr
    assert "Permission denied" in refused
    folder.chmod(0o777)
    script = "id -u; id -G; echo $USER; grep CapEff /proc/self/status"
    said = record("--", "sh", "-c", script, env=under_sudo()).stdout.split()
    assert said == [str(NOBODY), str(NOBODY), "nobody", "CapEff:", "0" * 16]
    assert {(os.stat(name).st_uid, os.stat(name).st_gid) for name in os.listdir()} == {
        (NOBODY, NOBODY)
    }
    assert record("--as-root", "--", "id", "-u", env=under_sudo()).stdout == "0\n"


@pytest.mark.statistical
def test_the_summary(chain):
    said = ctprof("record", "-o", "it's here.pb.gz", "--", chain).stderr
    assert re.match(r"Recorded \d+ samples in [\d.]+ s: (100|99\.?\d*)% whole stacks, 0 lost", said)
    assert re.search(r"self +total.*\n +(9\d|100)\.\d% +[\d.]+%  mix\n", said)
    assert "\r" not in said and "\033" not in said
    command = said.splitlines()[-1]
    assert "-taghide=." in command
    assert "mix" in shell(command.replace("-http=:", "-top")).stdout


@pytest.mark.statistical
def test_a_terminal_gets_a_live_line_and_ctrl_c_works(chain):
    with running(chain, 60) as target:
        pid, terminal = pty.fork()
        if pid == 0:
            os.execve(
                CTPROF, ["ctprof", "record", "-p", str(target.pid)], os.environ | {"TERM": "xterm"}
            )
        shown = b""
        while not re.search(rb"\r[\d.]+ s, \d{3,} samples, 0 lost", shown):
            shown += os.read(terminal, 4096)
        os.write(terminal, b"\x03")
        while b"Open it with" not in shown:
            shown += os.read(terminal, 4096)
        assert os.waitpid(pid, 0)[1] == 0
        os.close(terminal)
    assert_chain(load("ctprof.pb.gz"), *CHAIN, least=90)


def test_hostile_names_stay_text(tasks):
    build("chain.c", name="plain")
    run(
        "objcopy",
        "--strip-debug",
        b"--redefine-sym=inner=\x1b]0;owned\x07\xff",
        "plain",
        "\x1b[2J\nname",
    )
    run("objcopy", "--strip-symbol=middle", "\x1b[2J\nname")
    profile = record("--", "./\x1b[2J\nname")
    assert "\x1b" not in profile.stderr
    assert r"\x1b]0;owned\x07\xff" in profile.stderr and r"\x1b[2J\x0aname" in profile.stderr
    assert profile.mappings[0].file.endswith("/\x1b[2J\nname")
    assert r"caf\xc3" in record("--", tasks, "named", b"caf\xc3").labels("thread")
