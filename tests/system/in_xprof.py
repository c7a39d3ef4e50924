"""in_xprof.py LOGDIR: prints, as JSON, what XProf's web application answers about each host."""

import gzip
import json
import os
import sys
from typing import Any

from werkzeug.test import Client
from xprof import server

logdir = os.path.abspath(sys.argv[1])
context = server.TBContext(logdir, server.DataProvider(logdir), server.TBContext.Flags(False))
routes = server.ProfilePluginLoader().load(context).get_plugin_apps()


def ask(route: str, **query: str) -> Any:
    answer = Client(routes[route]).get(route, query_string=query)
    assert answer.status_code == 200, answer.data
    return json.loads(gzip.decompress(answer.data) if answer.content_encoding else answer.data)


(run,) = ask("/runs")
tools = ask("/run_tools", run=run)
(viewer,) = (tool for tool in tools if tool.startswith("trace_viewer"))
hosts = [entry["hostname"] for entry in ask("/hosts", run=run, tag=viewer)]
shown = {
    "traces": {h: ask("/data", run=run, tag=viewer, host=h)["traceEvents"] for h in hosts},
    "kernels": [
        [cell["v"] for cell in row["c"]]
        for row in ask("/data", run=run, tag="kernel_stats", host="ALL_HOSTS")["rows"]
    ],
}
json.dump(shown, sys.stdout)
