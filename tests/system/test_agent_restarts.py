"""What an agent's folders remember across a restart, and what it renews without one."""

import os
import shutil
import time
import urllib.error
from contextlib import contextmanager
from pathlib import Path

import pytest
from agents import SERVING, agent, await_windows, stored, storing
from support import CTPROF, NOBODY, ctprof, make_certificate, run, running, under_sudo, wait_until

DAY = 86400
GIB = 1 << 30
HOST = ("--label", "host=web")


def plant(age, size=1):
    Path("windows").mkdir(exist_ok=True)
    path = Path(time.strftime("windows/web-%Y%m%dT%H%M%SZ.pb.gz", time.gmtime(time.time() - age)))
    with path.open("wb") as sparse:
        sparse.truncate(size)
    return path


def store_a_window(*options, **more):
    """It stores one as it ends, and deletes what is due."""
    with storing(*HOST, *options, **more) as started:
        before = set(stored())
        wait_until(lambda: set(stored()) - before, "a window")
        assert started.stop() == 0
    return started.log


@contextmanager
def without_attributes():
    os.mkdir("windows")
    run("mount", "-t", "ramfs", "none", "windows")
    try:
        yield
    finally:
        run("umount", "-l", "windows")


def assert_remembers(*first_options, **more):
    store_a_window(*first_options, **more)
    due, old, large = plant(8 * DAY), plant(3 * DAY), plant(3600, 2 * GIB)
    assert "for 168 h or up to 5120 MiB" in store_a_window(**more)
    assert (due.exists(), old.exists(), large.exists()) == (False, True, True)
    assert "for 48 h or up to 5120 MiB" in store_a_window("--retain=2d", **more)
    assert (old.exists(), large.exists()) == (False, True)


def test_the_folder_remembers_its_limits():
    os.chown(".", NOBODY, NOBODY)
    Path("conf").write_text("max-disk = 5G\n")
    assert_remembers("--retain=7d", "--config=conf", env=under_sudo())


def test_a_file_system_without_attributes_remembers_too():
    with without_attributes():
        assert_remembers("--retain=7d", "--max-disk=5G")


def test_a_folder_that_remembers_nothing_loses_nothing():
    kept = [plant(6.5 * DAY), plant(3600, 2 * GIB + 1)]
    said = store_a_window()
    assert all(path.exists() for path in kept)
    assert "They are raised" in said and "for 168 h or up to 3072 MiB" in said


def test_a_folder_within_the_defaults_keeps_them():
    plant(DAY + 60)
    said = store_a_window()
    assert "raised" not in said and "for 24 h or up to 1024 MiB" in said


def test_a_folder_that_is_made_again_remembers_again():
    with storing(*HOST, "--retain=7d") as started:
        await_windows(1)
        os.rename("windows", "gone")
        await_windows(1)
        started.stop()
    assert "for 168 h" in store_a_window()


def test_a_replaced_token_ends_at_once():
    def statuses():
        return [started.get(f"/metrics?token={token}")[0] for token in ("old", "new", "")]

    Path("token").write_text("old\n")
    with agent("--listen", "0", "--token-file", "token") as started:
        assert statuses() == [200, 401, 401]
        Path("token").write_text("new\n")
        assert statuses() == [401, 200, 401]
        os.remove("token")
        assert statuses() == [401] * 3 and started.get("/healthz")[0] == 200
        Path("token").write_text("old\n")
        assert statuses() == [200, 401, 401]
        started.stop()
    assert started.log.count("No client gets in") == 1


def test_a_token_from_a_pipe_stays():
    os.mkfifo("token")
    with running("sh", "-c", "echo once >token"):
        with agent("--listen", "0", "--token-file", "token") as started:
            assert [started.get("/metrics?token=once")[0] for _ in range(2)] == [200, 200]


def test_a_replaced_certificate_ends_at_once():
    for age in ("new", "old"):
        make_certificate()
        shutil.copy("cert", f"{age}-cert")
        shutil.copy("key", f"{age}-key")
    with agent(*SERVING, "--tls-cert", "cert", "--tls-key", "key") as started:
        shutil.copy("new-cert", "cert")
        assert started.get("/healthz", cafile="old-cert")[0] == 200
        shutil.copy("new-key", "key")
        assert started.get("/healthz", cafile="new-cert")[0] == 200
        with pytest.raises(urllib.error.URLError, match="CERTIFICATE_VERIFY_FAILED"):
            started.get("/healthz", cafile="old-cert")
        assert started.stop() == 0
    assert "are no pair" in started.log and "The new certificate" in started.log


def test_a_capture_whose_agent_ends_fails_and_keeps_its_samples(chain):
    with agent(*SERVING) as started, started.running(chain, 60):
        options = ["--hosts", started.url, "--logdir", "logs", "-d", "60s"]
        with running(CTPROF, "capture", *options) as capture:
            wait_until(lambda: started.metrics()["ctprof_pulls"], "the request")
            first = started.metrics()["ctprof_samples_total"]
            wait_until(lambda: started.metrics()["ctprof_samples_total"] > first + 5, "samples")
            started.stop()
            assert capture.wait(60) == 1
    (merged,) = Path("logs").glob("plugins/profile/*/merged.pb.gz")
    assert "middle" in ctprof("convert", merged, "--to=folded", "-o-").stdout
