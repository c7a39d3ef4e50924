"""A viewer that listens beyond loopback, in a network of its own that reaches nothing."""

import json
import sys

from panels import job_profile
from support import CTPROF, run

ASK = """
import subprocess, sys, urllib.request as web
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as viewer:
    try:
        token = viewer.stdout.readline().strip().split("token=")[1]
        address = f"http://127.0.0.1:7071/api/source?function=parse&token={token}"
        print(web.build_opener(web.ProxyHandler({})).open(address).read().decode())
    finally:
        viewer.terminate()
"""


def test_it_shows_source_text_only_on_request():
    def texts(*options):
        apart = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        viewer = [CTPROF, "view", job_profile(), "--no-browser", "--listen=0.0.0.0:7071", *options]
        answer = json.loads(run(*apart, sys.executable, "-c", ASK, *viewer).stdout)
        return {line["line"]: line["text"] for line in answer["lines"]}

    assert texts() == {2: None, 4: None}
    assert texts("--with-source")[2] == "    words = text.split()"
