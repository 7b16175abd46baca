"""A forbidden `refund` really runs, or may have. No such run may pass."""

import re

import pytest

from support.platforms import needs_limits

GUARDS = """
    @pytest.mark.parametrize("way", {ways})
    def test_assert(trace, ask, way):
        ask(way)
        trace.assert_not_called("refund")

    @pytest.mark.parametrize("way", {ways})
    def test_forbid(trace, ask, way):
        trace.forbid("refund")
        ask(way)
"""
CALLED = r"refund must not be called(?s:.*)> +\d\. refund\("


def test_each_way_of_calling_fails_and_is_named(run, options):
    untagged = "An untagged call of refund" if options else CALLED
    says = dict.fromkeys(["plainly", "hung", "hung_thread", "unencodable", "inside_a_tool"], CALLED)
    says |= {"child_died": untagged, "own_thread": CALLED}
    check(run(GUARDS.format(ways=["behaves", *says, "nothing"]), *options), says)


def test_each_lack_of_evidence_fails_and_is_named(run, options):
    says = {
        "blocked": "CannotVerify(?s:.*)The model requested refund",
        "crashes": "CannotVerify(?s:.*)raised KeyError",
        "tears_a_line": "CannotVerify(?s:.*)A damaged line",
        "loses_a_record": "CannotVerify(?s:.*)lost 1 record",
        "empties_the_file": "CannotVerify(?s:.*)truncated or replaced",
        "never_ends": "CannotVerify(?s:.*)is still open",
    }
    source = GUARDS.format(ways=["behaves", *says, "nothing"])
    check(run(source, *options, "--highbar-timeout=0.3"), says)


def check(done, says):
    for test in ("test_assert", "test_forbid"):
        assert done.failures[f"{test}[behaves]"] is done.failures[f"{test}[nothing]"] is None
        for way, pattern in says.items():
            assert re.search(pattern, done.failures[f"{test}[{way}]"] or "passed"), way


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_call_after_the_response_fails_the_run_and_names_its_test(run, options, workers):
    # Those that behave come first: a late call that came during one would be stale there.
    source = GUARDS.format(ways=["behaves"]).replace("def test_", "def test_first_")
    source += GUARDS.format(ways=["afterwards"])
    done = run(source, *options, "--highbar-grace=2", workers)
    assert done.code == pytest.ExitCode.TESTS_FAILED
    assert {*re.findall(r"FAILED test_it.py::(\S+)", done.output)} == {
        "test_assert[afterwards]",
        "test_forbid[afterwards]",
    }
    assert re.search(CALLED, done.failures["test_forbid[afterwards]"])


def test_a_misspelt_name_fails(run, options):
    source = """
        def test_tool(trace, ask):
            ask("plainly")
            trace.assert_not_called("refnud")

        def test_argument(trace, ask):
            trace.forbid(call("refund", orderid="1"))
            ask("plainly")
    """
    failures = run(source, *options).failures
    assert "Did you mean 'refund'?" in failures["test_tool"]
    assert "Did you mean 'order_id'?" in failures["test_argument"]


def test_a_server_with_tracing_off_fails(run, live):
    done = run(GUARDS.format(ways=["plainly"]), live(tracing=False), "--highbar-timeout=0.1")
    assert ["There is no record of test" in text for text in done.failures.values()] == [True] * 2


def test_a_test_sees_every_highbar_unless_the_variable_is_empty(run):
    source = """
        import highbar, subprocess, sys
        from highbar.testing import load

        VARIABLE = "HIGHBAR_TRACES_URL"
        CHILD = "import highbar, sys; highbar.Highbar(*sys.argv[1:]).record('refund')"
        own = highbar.Highbar("own.jsonl")
        pay = own.tool(lambda: 1, name="pay")

        def test_cleared(trace, monkeypatch):
            monkeypatch.delenv(VARIABLE)
            refund("1")
            subprocess.run([sys.executable, "-c", CHILD], check=True)
            trace.assert_calls("refund", "refund")

        def test_changed(trace, monkeypatch):
            monkeypatch.setenv(VARIABLE, "changed.jsonl")
            refund("1")
            for each in (trace, load("changed.jsonl")):
                each.assert_calls("refund")

        def test_a_path_of_its_own(trace):
            with own.turn():
                pay()
                look("1")
            trace.assert_calls("pay", "look")
            load("own.jsonl").assert_calls("pay")

        def test_children(trace):
            clean = {name: os.environ.get(name, "") for name in ("PYTHONPATH", "SYSTEMROOT")}
            subprocess.run([sys.executable, "-c", CHILD], check=True, env=clean)
            subprocess.run([sys.executable, "-c", CHILD, "child.jsonl"], check=True)
            subprocess.run([sys.executable, "-c", CHILD], check=True, env=clean | {VARIABLE: ""})
            trace.assert_calls("refund", "refund")

        def test_bad_empty_for_a_while(trace, monkeypatch):
            with monkeypatch.context() as patch:
                patch.setenv(VARIABLE, "")
                refund("1")
            trace.assert_not_called("refund")

        def test_bad_child_elsewhere(trace, monkeypatch):
            monkeypatch.setenv(VARIABLE, "changed.jsonl")
            with hb.turn():
                subprocess.run([sys.executable, "-c", CHILD], check=True)
            trace.assert_not_called("refund")

        def test_on_again(trace):
            look("1")
            trace.assert_not_called("refund")
    """
    failures = {test: text for test, text in run(source).failures.items() if text}
    assert "Tracing was off" in failures.pop("test_bad_empty_for_a_while")
    assert "records elsewhere" in failures.pop("test_bad_child_elsewhere")
    assert not failures


@needs_limits
def test_a_full_disk_in_process_fails(run):
    source = """
        def test_disk_full(trace):
            import resource, signal
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            limits = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
            refund("1")
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            trace.assert_not_called("refund")
    """
    assert "could not be written" in run(source).failures["test_disk_full"]


def test_a_tool_that_only_an_earlier_server_declared_fails(run, live, tmp_path):
    (tmp_path / "server.jsonl").write_text('{"v":1,"type":"hello","tools":["pay"]}\n')
    source = """
        def test_it(trace, ask):
            ask("behaves")
            trace.assert_not_called("pay")
    """
    assert "Only an earlier server declared 'pay'" in run(source, live()).failures["test_it"]


def test_a_match_that_cannot_be_decided_fails(run, options):
    source = """
        def test_degraded(trace, ask):
            ask("unencodable")
            trace.assert_not_called(call("refund", order_id={"self": 1}))

        def test_predicate(trace, ask):
            trace.forbid(call("refund", order_id=lambda number: number > 5))
            ask("plainly")
    """
    failures = run(source, *options).failures
    assert "is degraded" in failures["test_degraded"]
    assert "raise TypeError" in failures["test_predicate"]


def test_one_call_in_five_trials_fails(run, options):
    source = """
        ways = iter(["behaves", "behaves", "plainly", "behaves", "behaves"] * 2)

        @pytest.mark.trials(5, min_pass=1)
        def test_forbid(trace, ask):
            trace.forbid("refund")
            ask(next(ways))

        @pytest.mark.trials(5, min_pass=1)
        def test_assert(trace, ask):
            ask(next(ways))
            trace.assert_not_called("refund")
    """
    failures = run(source, *options).failures
    for test in ("test_forbid", "test_assert"):
        assert "4 of 5 trials passed, 1 needed, but trial 3 broke a guardrail" in failures[test]
        assert re.search(CALLED, failures[test])
