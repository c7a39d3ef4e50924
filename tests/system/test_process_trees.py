"""-p covers a whole tree of processes, under either sampler, and takes names."""

import os
import shutil

import pytest
from samplers import AS_NOBODY, as_nobody, container
from support import (
    CHAIN,
    CTPROF,
    UNTIL_SAMPLING,
    assert_chain,
    ctprof,
    let_work,
    load,
    record,
    run,
    running,
    wait_until,
    wait_until_sampling,
)

# A child and a grandchild that work already, and one more child once it has read a line.
TREE = "./old 60 & sh -c './older 60; :' & read go; ./new 0.3"


@pytest.fixture(autouse=True)
def workers(chain, folder):
    for name in ("old", "older", "new", "bystander"):
        shutil.copy(chain, name)


def working(profile):
    return {sample.labels["comm"] for sample in profile.within("inner")}


def await_name(name, parent):
    def names():
        return run("ps", "-o", "comm=", "-s", parent.pid).stdout.split("\n")

    wait_until(lambda: name[:15] in names(), name)


def record_tree(*options, user=(), prefix=()):
    with running(*user, "sh", "-c", TREE, stdin=-1) as parent, running("./bystander", 60):
        await_name("older", parent)
        command = [*prefix, CTPROF, "record", "-o", "out.pb.gz", *options, "-p", parent.pid]
        with running(*command) as tool:
            wait_until_sampling(tool.pid)
            print(file=parent.stdin, flush=True)
            assert tool.wait(30) == 0
        os.killpg(parent.pid, 9)
    return load("out.pb.gz")


@pytest.mark.parametrize("is_root", [True, False])
def test_old_and_new_descendants(is_root):
    how = {} if is_root else {"user": AS_NOBODY, "prefix": as_nobody()}
    profile = record_tree(**how)
    assert working(profile) == {"old", "older", "new"}
    assert_chain(profile, *CHAIN, share=0.98)
    assert not working(record_tree("--no-children", **how))


@pytest.mark.parametrize(
    "option, expected", [("", {"old", "older", "new"}), ("--no-children", set())]
)
def test_descendants_with_perf_on_each_cpu(option, expected):
    script = f"""
        mkfifo go
        ./bystander 60 &
        sh -c "{TREE}" <>go & parent=$!
        until pgrep -x older; do sleep 0.01; done
        {CTPROF} record --sampler perf {option} -p $parent -o out.pb.gz & tool=$!
        {UNTIL_SAMPLING}
        echo >go
        wait $tool
    """
    with container() as inside:
        run(*inside, "sh", "-ec", script)
    assert working(load("out.pb.gz")) == expected


def test_a_process_without_its_children_keeps_its_threads(tasks):
    with running("sh", "-c", f"read go; ./new 0.1; exec {tasks} two_threads 5", stdin=-1) as target:
        with running(
            CTPROF, "record", "--no-children", "-o", "out.pb.gz", "-p", target.pid
        ) as tool:
            wait_until_sampling(tool.pid)
            print(file=target.stdin, flush=True)
            target.stdout.readline()
            let_work(target.pid, 0.3)
            tool.terminate()
            assert tool.wait(30) == 0
    profile = load("out.pb.gz")
    assert "new" not in profile.labels("comm") and "offspring" in profile.labels("thread")


def test_our_own_shell_without_ourselves():
    script = f"./old 60 & {CTPROF} record -p $$ -d 0.3 -o out.pb.gz; kill $!"
    run("sh", "-c", script)
    assert load("out.pb.gz").labels("comm") == {"old"}


def test_another_users_child_is_counted_and_the_rest_sampled():
    prefix = as_nobody()
    script = f"./older 60 & exec {' '.join(AS_NOBODY)} ./old 60"
    with running("sh", "-c", script) as parent:
        await_name("old", parent)
        profile = record("-p", parent.pid, "-d", 0.3, prefix=prefix)
    assert working(profile) == {"old"} and profile.stats["unfollowed_tasks"] == 1
    assert "another user's" in profile.stderr


def test_names(chain):
    short, long = f"a b {os.getpid()}", f"{os.getpid()}-with-a-very-long-name"
    for name in (short, short + "x", long, long + "x"):
        shutil.copy(chain, name)
    script = f"for name in '{short}' '{short}' '{short}x' {long} {long}x; do \"./$name\" 60 & done"
    with running("sh", "-c", f"{script}; exec ./old 60") as parent:
        await_name("old", parent)
        wait_until(lambda: "sh" not in run("ps", "-o", "comm=", "-s", parent.pid).stdout, "execs")
        profile = record("-p", f"{short},{long}", "-d", 0.7)
    assert working(profile) == {short, long[:15]} and len(profile.labels("pid")) == 3
    assert 'no process named "no such"' in ctprof("record", "-p", "no such", status=1).stderr


def test_an_ordinary_users_name_leaves_out_other_users(chain):
    prefix, name = as_nobody(), f"./two{os.getpid()}"
    shutil.copy(chain, name)
    command = ["record", "-p", name[2:], "-d", 0.2]
    with running(name, 60):
        assert "Use sudo" in run(*prefix, CTPROF, *command, status=1).stderr
        with running(*AS_NOBODY, name, 60) as own:
            await_name(name[2:], own)
            profile = record(*command[1:], prefix=prefix)
    assert profile.labels("pid") == {own.pid} and "Leaving out other users'" in profile.stderr


def test_a_target_that_has_ended_gets_a_note():
    with running("true") as gone, running("true") as zombie, running("./old", 60) as target:
        gone.wait()
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        profile = record("-p", f"{gone.pid} {zombie.pid}\n{target.pid}\n", "-d", 0.2)
        said = ctprof("record", "-p", f"{gone.pid},{zombie.pid}", status=1).stderr
    assert working(profile) == {"old"}
    assert f"there is no process {gone.pid}." in profile.stderr
    assert f"process {zombie.pid} has already ended." in profile.stderr
    assert "no other target is left" in said
