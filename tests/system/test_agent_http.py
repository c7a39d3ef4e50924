"""What the agent answers over HTTP."""

import os
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from agents import (
    SERVING,
    agent,
    assert_no_gaps,
    await_windows,
    seconds_in,
    stored,
    storing,
    windows,
)
from pprof_file import Profile
from pytest import approx
from support import (
    CHAIN,
    CTPROF,
    OWN_PID_NAMESPACE,
    assert_chain,
    assert_lines,
    basic_authorization,
    make_certificate,
    pprof_path,
    run,
    wait_until,
)
from viewer import agent_folder, make_odd

PULL = "/debug/pprof/profile"


def run_pprof(url, status=0):
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    return run(pprof_path(), "-top", "-cum", url, env=environment, status=status)


def ask_and_stay(running, query):
    connection = socket.create_connection(running.address)
    connection.sendall(f"GET {query} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    return connection


def perf_events(running):
    links = Path(f"/proc/{running.pid}/fdinfo").iterdir()
    return sum(
        os.path.realpath(f"/proc/{running.pid}/fd/{fd.name}").endswith("[perf_event]")
        for fd in links
    )


def test_the_token_and_real_pprof(chain):
    Path("token").write_text("s3cret\n")
    basic = basic_authorization("anyone:s3cret")
    with agent("--listen", "0", "--token-file", "token") as running, running.running(chain, 60):
        for path in (PULL, "/history", "/metrics", "/", "/debug/pprof/symbol", "/other"):
            assert running.get(path)[0] == 401
            assert running.get(path, Authorization="Bearer s3cre")[0] == 401
        assert running.get("/healthz")[:2] == (200, b"ok\n")
        assert running.get("/metrics", Authorization="Bearer s3cret")[0] == 200
        assert running.get("/other", Authorization=basic)[0] == 404
        url = running.url.replace("//", "//me:s3cret@") + PULL
        assert re.search(r"% +outer\n", run_pprof(f"{url}?seconds=1").stdout)
        assert "hz takes a whole number" in run_pprof(f"{url}?seconds=1&hz=0", status=2).stderr
    assert "Every user can read token" in running.log and "s3cret" not in running.log


def test_tls_and_the_rule_off_loopback():
    make_certificate()
    tls = ["--tls-cert", "cert", "--tls-key", "key"]
    with agent(*SERVING, *tls) as running:
        assert running.url.startswith("https://")
        assert Profile(running.get(f"{PULL}?seconds=0.1", cafile="cert")[1]).comments
    # A network namespace of its own has no way out.
    exposed, apart = ["--listen", "0.0.0.0:7071", "--no-auth"], ["unshare", "--net"]
    said = run(*OWN_PID_NAMESPACE, *apart, CTPROF, "agent", *exposed, status=2).stderr
    assert "--tls-cert" in said and "--insecure" in said
    for remedy in (tls, ["--insecure"]):
        with agent(*exposed, *remedy, prefix=apart) as running:
            assert running.url.endswith(":7071")


@pytest.mark.statistical
def test_concurrent_pulls_have_their_own_rates_and_leave_the_windows_alone(chain):
    rates = [99, 499, 499, 997]
    with storing("-F", "99", *SERVING) as running, ThreadPoolExecutor(8) as pool:
        at_rest = perf_events(running)
        with running.running(chain, 2) as workload:
            pulls = list(pool.map(lambda hz: running.pull(f"seconds=1.5&hz={hz}"), rates))
            used = float(workload.stdout.read())
        assert perf_events(running) == at_rest
        running.stop()
    for hz, profile in zip(rates, pulls):
        assert (profile.message.period, profile.message.duration_nanos) == (
            10**9 // hz,
            15 * 10**8,
        )
        assert seconds_in([profile], "inner") == approx(seconds_in(pulls[-1:], "inner"), rel=0.25)
        assert_chain(profile, *CHAIN, least=hz // 5)
    assert_lines(pulls[-1])
    assert_no_gaps(windows())
    assert seconds_in(windows(), "inner") == approx(used, rel=0.12)


def test_filters_and_bad_parameters(chain, tasks):
    with agent(*SERVING) as running, running.running(chain, 60), running.running(
        tasks, "two_threads", 999
    ):
        common = "seconds=0.4&hz=999"
        assert running.pull(f"{common}&comm=chain").labels("comm") == {"chain"}
        assert running.pull(f"{common}&device=nvidia-0").samples == []
        cut = running.pull(f"{common}&comm=chain&max-depth=2&timeline=1")
        assert {len(s.locations) for s in cut.samples} == {3} and None not in cut.labels(
            "timestamp"
        )
        assert running.pull(f"{common}&start=100ms&end=0.3").message.duration_nanos == 2 * 10**8
        wrong = [f"seconds={value}" for value in ("0", "-3", "x", "", "601", "1e9")]
        for query in wrong + "hz=1001 hz=1.5 pid=x comm= timeline=2 second=1 max-depth=0".split():
            status, body, headers = running.get(f"{PULL}?{query}")
            assert status == 400 and query.partition("=")[0].encode() in body
            assert headers["X-Go-Pprof"] and headers["Content-Type"].startswith("text/plain")
        assert running.get(PULL, method="HEAD")[0] == 200
        assert running.get(PULL, method="DELETE")[0] == 405
        assert running.get("/debug/pprof/symbol", method="POST")[0] == 200
        assert b"no --dir" in running.get("/history")[1]


def test_caps_and_clients_that_leave_or_never_read():
    with storing(*SERVING) as running:
        at_rest = perf_events(running)
        for queries in (["hz=1000", "hz=999", "hz=998", "hz=997"], ["hz=49"] * 32):
            with ExitStack() as clients:
                for query in queries:
                    clients.enter_context(ask_and_stay(running, f"{PULL}?seconds=600&{query}"))
                wait_until(lambda: running.metrics()["ctprof_pulls"] == len(queries), "the pulls")
                status, _, headers = running.get(f"{PULL}?seconds=0.1&hz=100")
                assert status == 429 and headers["Retry-After"]
            wait_until(lambda: running.metrics()["ctprof_pulls"] == 0, "the pulls to be given up")
        assert perf_events(running) == at_rest
        with ask_and_stay(running, f"{PULL}?seconds=0.1"), socket.create_connection(
            running.address
        ) as slow:
            slow.sendall(b"GET /metr")
            await_windows(len(stored()) + 2)
            assert running.metrics()["ctprof_refused_pulls_total"] == 2
            assert running.stop() == 0
    assert_no_gaps(windows())


def test_pulls_leave_a_duty_cycle_its_rate():
    with storing("--duration", "100ms", *SERVING) as running, ExitStack() as clients:
        await_windows(1)
        for hz in range(1, 17):
            clients.enter_context(ask_and_stay(running, f"{PULL}?seconds=600&hz={hz}"))
        await_windows(len(stored()) + 2)
        assert running.metrics()["ctprof_pulls"] == 15 and "Cannot sample" not in running.log


def test_a_pull_can_do_without_names(chain):
    with agent(*SERVING) as running, running.running(chain, 60):
        bare = running.pull("seconds=0.2&hz=499&names=0&comm=chain")
        assert bare.samples and "inner" not in bare.strings
        assert running.metrics()["ctprof_naming_cpu_seconds_total"] == 0


def test_sigterm_answers_an_open_pull_with_what_it_has(chain):
    with agent(*SERVING) as running, ThreadPoolExecutor() as pool:
        pull = pool.submit(running.pull, "seconds=600&hz=499")
        wait_until(lambda: running.metrics()["ctprof_pulls"], "the pull")
        running.run(chain, 0.3)
        assert running.stop() == 0
        assert_chain(pull.result(), *CHAIN)
        assert pull.result().message.duration_nanos < 60 * 10**9


def test_history_needs_a_majority_of_its_windows():
    agent_folder(range(3), hosts=["other"], folder="windows")
    first, _, last = stored()
    kept = first.read_bytes()
    make_odd(first)
    with storing(*SERVING) as running:
        status, body, _ = running.get("/history?to=2024-01-01")
        assert status == 500 and b"2 of 3 profiles cannot be merged" in body
        first.write_bytes(kept)
        make_odd(last)
        rest = running.profile("/history?to=2024-01-01")
    assert rest.total() == 200 and any(last.name in comment for comment in rest.comments)


def test_history_and_metrics(chain, tasks):
    with storing("-F", "499", *SERVING) as running:
        running.run(chain, 0.3)
        await_windows(len(stored()) + 2)
        between = time.time()
        running.run(tasks, "named", "later")
        await_windows(len(stored()) + 2)
        profiles = windows()
        end = (profiles[-1].message.time_nanos + 10**9 - 1000) / 1e9
        whole = running.profile(f"/history?from=0&to={end:.6f}")
        assert whole.total() == sum(profile.total() for profile in profiles)
        assert whole.message.duration_nanos == pytest.approx(len(profiles) * 1e9, abs=2000)
        later = running.profile(f"/history?from={between:.3f}")
        assert later.within("named") and not later.within("inner")
        assert_lines(running.profile("/history?from=10m&comm=chain"))
        assert running.profile("/history?start=1&end=2").message.duration_nanos == 10**9
        status, body, _ = running.get("/history?from=1&to=2")
        assert status == 404 and b"The first starts at" in body
        for query in (
            "from=x",
            "from=9&to=8",
            "seconds=1",
            f"from={int(between * 1000)}",
        ):
            assert running.get(f"/history?{query}")[0] == 400

        stored()[0].write_bytes(stored()[0].read_bytes()[:40])
        assert any(
            "Unreadable windows left out: 1" in c for c in running.profile("/history").comments
        )

        _, text, headers = running.get("/metrics")
        metrics = running.metrics()
    assert "version=0.0.4" in headers["Content-Type"]
    line = r'# HELP \w+ .+\n# TYPE (\w+) (counter|gauge)\n(\1(\{\w+="[^"\\]+"\})? [\d.e+]+\n)+'
    assert re.sub(line, "", text.decode()) == ""
    assert whole.total() <= metrics["ctprof_samples_total"] < 2 * whole.total()
    assert metrics['ctprof_lost_samples_total{reason="buffer full"}'] == 0
    assert 'ctprof_incomplete_samples_total{reason="no unwind information"}' in metrics
    assert metrics["process_cpu_seconds_total"] > 0 and metrics["process_open_fds"] > 10
    assert metrics["process_resident_memory_bytes"] > 1 << 20
