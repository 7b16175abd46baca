"""Every command gives the same calls for the same files, in whatever form and however large."""

import contextlib
import contextvars
import gzip
import json
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest

import highbar
from highbar._cli import main
from highbar._store import chunks, first_step, groups, units
from highbar.testing import load
from support.handmade import RESAVES
from support.platforms import needs_limits, needs_signals
from support.processes import environment

RULES = """
from highbar.testing import call

def rule_look_first(trace):
    trace.forbid(call("cancel").unless_preceded_by("look", same="n"))

def rule_list_calls(trace):
    trace.forbid(call({"look", "cancel"}).where(lambda c: print("call", c.args["n"])))
"""


def write_hosts(folder, seed, turns=30):
    """Write turns of every shape on two hosts. Return how often each tool was called."""
    rng, made = random.Random(seed), Counter()
    hosts = [highbar.Highbar(folder / f"{name}.jsonl") for name in ("web", "worker")]
    for hb in hosts:
        hb.declare("look", "cancel")

    def work(hb, depth):
        for _ in range(rng.randrange(4)):
            kind = rng.choice(["call"] * 3 + ["served", "inner", "hand-off", "rotate"][: depth * 2])
            other = rng.choice(hosts)
            if kind in ("call", "served"):
                fn = rng.choice(["look", "cancel"])
                made[fn] += 1
                args = {"n": made.total()}
                with hb.start_call(fn, args) as call:
                    if kind == "served":
                        in_a_new_context(lambda: other.start_call(fn, args, join=call.link).end())  # noqa: B023
                    elif depth and rng.random() < 0.3:
                        work(hb, depth - 1)
            elif kind == "inner":
                with hb.turn():
                    work(hb, depth - 1)
            elif kind == "hand-off":
                with other.resume(hb.hand_off()):
                    work(other, depth - 1)
            else:
                rotate(folder / f"{rng.choice(['web', 'worker'])}.jsonl")

    for _ in range(turns):
        context = rng.choice([{"user": rng.randrange(5)}] * 4 + [{}, None])
        with contextlib.nullcontext() if context is None else hosts[0].turn(**context):
            work(hosts[0], 2)
    for path in list(folder.iterdir()):
        lines = path.read_bytes().splitlines(keepends=True)
        content = b"".join(lines + lines[rng.randrange(len(lines)) :] * rng.randrange(2))
        if path.suffix != ".jsonl" and rng.random() < 0.5:
            path.unlink()
            path, content = path.with_name(f"{path.name}.gz"), gzip.compress(content)
        path.write_bytes(content)
    return made


def in_a_new_context(function):
    contextvars.Context().run(function)


def rotate(path):
    if path.exists():
        older = path.parent.glob(f"{path.name}.*")
        for each in sorted(older, key=lambda each: -int(each.suffix[1:])):
            each.rename(each.with_suffix(f".{int(each.suffix[1:]) + 1}"))
        path.rename(f"{path}.1")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "rules.py").write_text(RULES)

    def command(*words):
        code = main([str(tmp_path / "rules.py") if w == "RULES" else str(w) for w in words])
        return code, *capsys.readouterr()

    return command


@pytest.mark.parametrize("seed", range(25))
def test_all_readers_agree(command, tmp_path, monkeypatch, seed):
    folder = tmp_path / "hosts"
    made = write_hosts(folder, seed)
    paths = [folder] if seed % 2 else sorted(folder.iterdir())
    if seed % 3:  # as if the files were large
        monkeypatch.setattr(first_step, "_MAX_WAITING", 700)
        monkeypatch.setattr(units, "_EPISODE_SIZE", 0)
        monkeypatch.setattr(chunks, "_MAX_IN_MEMORY", 0)
        monkeypatch.setattr(groups, "SHARE_SIZE", 0)
    numbers = [*range(1, made.total() + 1)]

    assert sorted(call.args["n"] for call in load(*paths).calls) == numbers
    code, out, err = command("show", *paths, "--json")
    turns = [json.loads(line) for line in out.splitlines()]
    assert sorted(call["args"]["n"] for turn in turns for call in turn["calls"]) == numbers
    assert (code, err, [turn["problems"] for turn in turns]) == (0, "", [[]] * len(turns))
    tools = json.loads(command("stats", *paths, "--json")[1])["tools"]
    assert {name: each["calls"] for name, each in tools.items()} == made
    for by in ("user", "turn", "none"):
        _, out, err = command("check", "RULES", *paths, "--by", by)
        assert (
            sorted({int(line[5:]) for line in err.splitlines() if line[:5] == "call "}) == numbers
        )
        assert "of the records that were written" not in out


@pytest.mark.parametrize("words", [["check", "RULES"], ["stats"]], ids=lambda words: words[0])
def test_several_processes_give_the_same_output(command, tmp_path, words):
    write_hosts(tmp_path / "hosts", 1, turns=200)
    words = [*words, tmp_path / "hosts", "--by", "user", "--json"]
    assert command(*words, "--jobs", 2)[:2] == command(*words)[:2]


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "log" / "trace.jsonl"
    hb = highbar.Highbar(path)
    hb.declare("cancel")
    with hb.turn(message="Refund me " + "::error::planted " * 12, user="::ann"):
        hb.record("look", {"n": 1})
        hb.record("::cancel", {"n": 1})
        hb.record("cancel", {"n": 2})
    return path


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: json.dumps(json.loads(data.splitlines()[0]), indent=2).encode(), "jq -c"),
        (lambda data: b"", "is empty"),
        (lambda data: b"\x28\xb5\x2f\xfd" + data[1:9], "only gzip"),
        (lambda data: gzip.compress(data)[:-8], "the gzip file is damaged"),
    ],
)
@pytest.mark.parametrize("words", [["show"], ["stats"], ["check", "RULES"]], ids=lambda w: w[0])
def test_another_form_is_named(command, trace, change, says, words):
    trace.write_bytes(change(trace.read_bytes()))
    (line,) = [x for x in command(*words, trace)[2].splitlines() if not x.startswith("call ")]
    assert says in line


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_gzip_and_a_page_in_the_folder(command, trace, resave):
    before = command("stats", trace.parent)
    assert command("show", trace, "--html", trace.with_name("page.html"))[0] == 0
    trace.with_name("trace.jsonl-20260101.gz").write_bytes(
        gzip.compress(resave(trace.read_bytes()))
    )
    trace.write_bytes(b"")
    assert command("stats", trace.parent) == before


def test_numbered_hosts_are_not_rotated_parts(tmp_path):
    for name, fn in (("10.0.0.1", "look"), ("10.0.0.2", "cancel")):
        highbar.Highbar(tmp_path / name).record(fn)
    with pytest.raises(AssertionError, match="no hand-off orders"):
        load(tmp_path).assert_calls("look", "cancel")


@pytest.mark.parametrize("words", [["show"], ["stats"], ["check", "RULES"]], ids=lambda w: w[0])
def test_no_line_is_a_command_to_ci(command, trace, words):
    out = command(*words, trace, *["--by", "user"] * (words != ["show"]))[1]
    assert "::" in out and not [line for line in out.splitlines() if line.lstrip()[:2] == "::"]


def cli(*words, **options):
    command = [sys.executable, "-m", "highbar", *map(str, words)]
    return subprocess.run(command, capture_output=True, env=environment(), **options)


def test_standard_input(trace):
    done = cli("stats", "-", "--jobs", 2, input=gzip.compress(trace.read_bytes()))
    assert done.stdout == cli("stats", trace).stdout


@needs_limits
def test_a_full_disk_is_named_in_one_line(trace):
    import resource

    highbar.Highbar(trace).record("look", result="x" * 200_000)
    done = cli(
        "stats", trace, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, "temporary files could not be written" in line) == (2, True)


@needs_signals
@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("how", ["rename", "compress", "copy"])
def test_follow_loses_no_turn_at_a_rotation(trace, is_folder, how):
    hb = highbar.Highbar(trace)
    command = [sys.executable, "-m", "highbar", "show", "--follow", "--json"]
    path = trace.parent if is_folder else trace
    with subprocess.Popen([*command, path], stdout=subprocess.PIPE, env=environment()) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGSTOP)  # so that all falls between two of its looks
            for message in "abc":
                with hb.turn(message=message):
                    hb.record("look")
                if how == "copy" and message == "a":
                    trace.with_name(f"{trace.name}.1").write_bytes(trace.read_bytes())
                    trace.write_bytes(b"")
                elif how != "copy" and message != "c":
                    rotate(trace)
            if how == "compress":
                oldest = trace.with_name(f"{trace.name}.2")
                trace.with_name(f"{oldest.name}.gz").write_bytes(gzip.compress(oldest.read_bytes()))
                oldest.unlink()
            process.send_signal(signal.SIGCONT)
            assert [json.loads(process.stdout.readline())["message"] for _ in "abc"] == [*"abc"]
        finally:
            process.kill()


def test_all_hand_offs_nest_and_a_match_keeps_its_family(command, tmp_path):
    web, worker = (highbar.Highbar(tmp_path / "hosts" / name) for name in ("web", "a-worker"))
    tokens = []
    for number in range(2_100):
        with web.turn(message=f"customer {number}"):
            tokens.append(web.hand_off("pay"))
    for number, token in reversed([*enumerate(tokens), (7, tokens[7])]):
        with worker.resume(token):
            worker.record("refund" if number == 7 else "look")

    def shown(*filters):
        out = command("show", tmp_path / "hosts", "--json", *filters)[1]
        return [(turn["host"], turn.get("message")) for turn in map(json.loads, out.splitlines())]

    family = [("web", "customer 7"), ("a-worker", None), ("a-worker", None)]
    assert shown("--tool", "refund") == family
    assert shown("--grep", "customer 2099") == [("web", "customer 2099"), ("a-worker", None)]
    assert shown()[14:17] == family and len(shown()) == 4_201


def test_a_turn_with_no_key_and_no_call_is_judged(command, tmp_path):
    hb = highbar.Highbar(tmp_path / "t.jsonl")
    with hb.turn(session_id="a"):
        hb.record("look")
    with hb.turn():  # a health check
        pass
    (tmp_path / "rules.py").write_text("def rule_looks(trace): trace.assert_called('look')")
    assert command("check", "RULES", tmp_path / "t.jsonl", "--by", "session_id")[0] == 0
    with hb.turn(message="Please look"):
        pass
    assert command("check", "RULES", tmp_path / "t.jsonl", "--by", "session_id")[0] == 1


@pytest.mark.parametrize("in_a_turn", [False, True])
def test_two_sessions_need_by_whatever_their_turns(command, tmp_path, in_a_turn):
    hb = highbar.Highbar(tmp_path / "t.jsonl")
    with hb.turn() if in_a_turn else contextlib.nullcontext():
        hb.record("look", {"n": 1}, session_id="ann")
        hb.record("cancel", {"n": 1}, session_id="bob")
    code, _, error = command("check", "RULES", tmp_path / "t.jsonl")
    assert code == 2 and "--by KEY" in error


def test_an_empty_key_joins_no_turns(command, tmp_path):
    hb = highbar.Highbar(tmp_path / "t.jsonl")
    for session, fn in (("ann", "look"), ("", "look"), ("", "cancel")):
        with hb.turn(session_id=session):
            hb.record(fn, {"n": 1})
    assert command("check", "RULES", tmp_path / "t.jsonl", "--by", "session_id")[0] == 1


@pytest.mark.parametrize("text", ["one\\ntwo", "office", 'order_id="1700"'])
def test_grep_finds_what_a_row_shows(command, tmp_path, text):
    hb = highbar.Highbar(tmp_path / "t.jsonl")
    with hb.turn():
        hb.record("look", {"order_id": "1700", "a": "one\ntwo", "b": "o\ufb03ce"})
    assert "look(" in command("show", tmp_path / "t.jsonl", "--grep", text)[1]


def test_a_folder_and_a_page_among_the_traces(command, trace):
    (trace.parent / "lost+found").mkdir()
    command("show", trace, "--html", trace.parent / "p.html")
    assert command("stats", trace.parent)[0] == 0
    assert command("stats", trace, trace.parent / "p.html")[0] == 0
    (trace.parent / "old").mkdir()
    code, _, error = command("stats", trace.parent)
    assert code == 2 and "a folder inside a folder" in error
