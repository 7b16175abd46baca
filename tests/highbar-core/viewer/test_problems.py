import pytest

from support.handmade import record, tool, write
from support.platforms import WINDOWS


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (None, 2, "file" if WINDOWS else "No such file or directory"),
        (b"\x89PNG\r\n\x1a\n\0\0", 1, "a binary file, not UTF-8 text"),
        (b'{\n "format": "highbar.recording.v1",\n "run', 1, "cut short"),
        (b'{"format": "highbar.recording.v9"}', 1, "unknown format"),
    ],
)
def test_an_unusable_path_gets_one_line_and_the_others_are_shown(show, path, content, code, cause):
    good = write(path.with_name("good.jsonl"), tool("look"))
    if content is not None:
        path.write_bytes(content)
    done = show(path, good)
    (line,) = done.err.splitlines()
    assert line.startswith(f"highbar-trace: {path}: ")
    assert cause.lower() in line.removeprefix(f"highbar-trace: {path}: ").lower()
    assert done.code == code
    assert "look()" in done.out


def test_damage_is_reported_by_line_and_the_rest_is_shown(show, path):
    deep = b'{"v":1,"type":"tool","fn":"a","result":' + b"[" * 200_000
    done = show(write(path, tool("look"), b"{oops", deep, record("lost", count=3), tool("pay")))
    causes = [line.removeprefix(f"highbar-trace: {path}:") for line in done.err.splitlines()]
    assert [cause[:11] for cause in causes] == ["2: not JSON", "3: nested t", " a writer l"]
    assert done.code == 1
    assert "2 calls" in done.out


def test_a_line_over_64_mb_is_damage(show, path):
    done = show(write(path, tool("big", result="x" * 2**26), tool("pay")))
    assert (done.code, done.err) == (1, f"highbar-trace: {path}:1: the line is over 64 MB\n")
    assert "pay()" in done.out


def test_a_flood_of_damage_is_counted(show, path):
    lines = show(write(path, *[b"prose"] * 1000)).err.splitlines()
    assert (len(lines), lines[-1]) == (21, "highbar-trace: and 980 more problems")


@pytest.mark.parametrize("output", [[], ["--json"], ["--html", "page.html"]])
def test_fields_of_any_type_cause_no_traceback(show, path, monkeypatch, output):
    monkeypatch.chdir(path.parent)
    fields = (
        "ts started_at ended_at id parent_id turn_id call_id error result degraded requested usage"
        " status message response model input_tokens raw_args unfinished names params tools alias"
    )
    values = [None, True, -1, 1e17, 10**400, "", "\ud83d", [], [None], [[{}]], {}, {"model": []}]
    kinds = ["hello", "tools", "turn_start", "llm", "tool_start", "tool", "turn"]
    lines = (
        record(kind, fn="f", turn_id=f"{field}{number}", id="1") | {field: value}
        for field in fields.split()
        for number, value in enumerate(values)
        for kind in kinds
    )
    assert show(write(path, *lines), *output).code == 0


@pytest.mark.parametrize(
    "args",
    [
        ["--html", "p.html", "--json"],
        ["--html", "p.html", "--follow"],
        ["--html", "o.jsonl"],
        ["-x"],
    ],
)
def test_usage_errors(show, path, args):
    assert show(write(path, tool("look")), *args).code == 2


def test_the_page_never_replaces_an_input(show, tmp_path):
    trace = write(tmp_path / "trace", tool("look"))
    if WINDOWS:  # where not everyone may make a link
        other_name = tmp_path / "TRACE"
    else:
        other_name = tmp_path / "link"
        other_name.symlink_to(trace)
    assert show(trace, "--html", other_name).code == 2
    assert b'"look"' in trace.read_bytes()


def test_a_page_that_cannot_be_written(show, path):
    page = path.parent / "no" / "p.html"
    done = show(write(path, tool("look")), "--html", page)
    assert done.code == 2
    assert done.err == f"highbar-trace: {page}: No such file or directory\n"


def test_a_gap_is_named_once_and_is_no_damage(show, path):
    gap = record("gap", tool="pay", reason="not wrapped")
    done = show(write(path, gap, tool("look"), gap))
    assert (
        done.err == f"highbar-trace: {path}: Calls of pay may have gone unrecorded: not wrapped\n"
    )
    assert done.code == 0
