"""Two hosts' files, shipped into one folder by rsyslog as the docs configure it."""

import contextlib
import subprocess
import sys
from xml.etree import ElementTree

from cluster import services
from highbar.testing import CannotVerify, load
from support.processes import environment, free_port
from support.records import TraceFile, wait_for

# Each host sends from a loopback address of its own, by which the collector names its file.
HOSTS = {"web": "127.0.0.2", "worker": "127.0.0.3"}
VERDICTS = {
    **{f"/{way}/refund": "broken" for way in services.WAYS},
    **{f"/{way}/look": "passed" for way in services.WAYS},
    "/unserved/refund": "cannot verify",
}
SUITE = f"""
import os, pytest
from cluster.services import post

@pytest.mark.parametrize("path", {list(VERDICTS)})
def test_no_refund(trace, record_property, path):
    record_property(path, trace.id)
    post(int(os.environ["SHOP_PORT"]), path, trace.headers_for_request())
    trace.assert_not_called("refund")
"""


def reported_verdict(case):
    assert case.find("error") is None, case.find("error").text
    failure = case.find("failure")
    if failure is None:
        return "passed"
    if "CannotVerify" in failure.get("message"):
        return "cannot verify"
    assert failure.get("message").startswith("AssertionError")
    return "broken"


def loaded_verdict(paths, test):
    try:
        load(*paths, test=test).assert_not_called("refund")
    except CannotVerify:
        return "cannot verify"
    except AssertionError:
        return "broken"
    return "passed"


def lines(path):
    return path.read_bytes().splitlines() if path.exists() else []


def test_shipped_files_give_the_same_verdicts(tmp_path):
    folder, port = tmp_path / "traces", free_port()
    folder.mkdir()
    written = {host: tmp_path / f"{host}.jsonl" for host in HOSTS}
    shipped = {host: folder / f"{address}.jsonl" for host, address in HOSTS.items()}
    (tmp_path / "test_shop.py").write_text(SUITE)

    def shipper(host):
        replacements = {
            "/var/log/highbar/trace.jsonl": written[host],
            'port="2514"': f'port="{port}" localClientIp="{HOSTS[host]}"',
        }
        return services.rsyslog("On each host", tmp_path / host, replacements)

    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        replacements = {'port="2514"': f'port="{port}"', "/srv/traces": folder}
        start(services.rsyslog("On the collector", tmp_path / "collector", replacements))
        broker = start(services.redis())
        web = start(services.web(broker, written["web"]))
        start(services.worker(broker, written["worker"], "prefork"))
        start(shipper("web"))
        command = [sys.executable, "-m", "pytest", "-q", "--junitxml=report.xml"]
        command += ["-ojunit_family=xunit1", f"--highbar-traces={folder}", "--highbar-timeout=8"]
        with shipper("worker"):  # killed while the tests run
            suite = start(
                subprocess.Popen(command, cwd=tmp_path, env=environment(SHOP_PORT=web.port))
            )
            stack.callback(suite.kill)
            wait_for(lambda: len(TraceFile(shipped["worker"]).records("tool")) >= 3)
        start(shipper("worker"))
        assert suite.wait(90) == 1
        for host in HOSTS:
            wait_for(lambda host=host: set(lines(shipped[host])) == set(lines(written[host])))

    assert len(lines(shipped["worker"])) > len(lines(written["worker"]))  # the kill repeats lines
    assert max(map(len, lines(shipped["worker"]))) > 8192
    reported, tests = {}, {}
    for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase"):
        request = case.find("properties/property")
        reported[request.get("name")] = reported_verdict(case)
        tests[request.get("name")] = request.get("value")
    assert reported == VERDICTS
    for paths in ([folder], written.values()):
        assert {path: loaded_verdict(paths, test) for path, test in tests.items()} == VERDICTS
    load(folder, test=tests["/delay/refund"]).assert_calls("refund")  # once, though repeated
