"""Any value is recorded: exactly where JSON can hold it, and marked as degraded where not."""

import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import json
import pathlib
import sys
import threading
import tracemalloc
import types
import uuid

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import highbar
from highbar.providers import to_json
from support.handmade import SEEDED


class Colour(enum.Enum):
    RED = "red"
    PAIR = (1, 2)


class Size(enum.IntEnum):
    SMALL = 1


@dataclasses.dataclass
class Item:
    sku: str
    colour: object = Colour.RED


class Order(pydantic.BaseModel):
    id: int
    placed: datetime.date


Point = collections.namedtuple("Point", "x y")


class Hostile:
    """A proxy that raises whenever it is looked at."""

    def __getattribute__(self, name):
        raise RuntimeError("working outside of request context")

    def __repr__(self):
        raise AssertionError("repr was called")


class BrokenDump:
    def model_dump(self):
        raise RuntimeError("no")


class BrokenMapping(collections.UserDict):
    def items(self):
        raise RuntimeError("no")


class Loud(str):
    def __str__(self):
        return "not the value"


def cycle():
    value = {"name": "loop"}
    value["self"] = value
    return value


def nest(levels):
    return functools.reduce(lambda inner, _: [inner], range(levels), 0)


@pytest.fixture
def recorded(hb, file):
    """Record a value between two neighbours, as an argument and as a result."""

    def record(value, hb=hb, small_limit=False):
        file.path.write_bytes(b"")
        hb.record("f", {"a": 1, "x": value, "z": 2}, result=["a", value, "z"])
        record = file.one()
        args, result = record["args"], record["result"]
        assert (args["a"], args["z"]) == (1, 2)
        if small_limit and "/result" in record.get("degraded", []):
            assert result[0] == "a"  # a value that just fits leaves the list around it too long
        else:
            assert (result[0], result[2]) == ("a", "z")
        return args["x"], [p for p in record.get("degraded", []) if p.startswith("/args")]

    return record


EXACT = [
    (Item("A1"), {"sku": "A1", "colour": "red"}),
    (Order(id=1, placed=datetime.date(2026, 1, 2)), {"id": 1, "placed": "2026-01-02"}),
    (types.MappingProxyType({"k": 1}), {"k": 1}),
    (collections.OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
    (types.SimpleNamespace(k=1), {"k": 1}),
    (Point(1, 2), {"x": 1, "y": 2}),
    ([{"at": Point(1, 2)}], [{"at": {"x": 1, "y": 2}}]),
    ({3, 1, 2}, [1, 2, 3]),
    (frozenset("ba"), ["a", "b"]),
    (collections.deque([1]), [1]),
    ((1, (2,)), [1, [2]]),
    (Colour.PAIR, [1, 2]),
    (Size.SMALL, 1),
    (Loud("quiet"), "quiet"),
    (datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.UTC), "2026-01-02T03:04:00+00:00"),
    (datetime.time(3, 4), "03:04:00"),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (decimal.Decimal("19.90"), "19.90"),
    (pathlib.PurePosixPath("/a/b"), "/a/b"),
    (
        {1: "a", None: "b", datetime.date(2026, 1, 2): "c"},
        {"1": "a", "null": "b", "2026-01-02": "c"},
    ),
    ("é 日本 😀 \n \x85 \u2028 \u2029 \x1e \0", "é 日本 😀 \n \x85 \u2028 \u2029 \x1e \0"),
    ([[[[[[[1]]] * 2]]]], [[[[[[[1]], [[1]]]]]]]),
    (10**100, 10**100),
    (nest(60), nest(60)),
]


@pytest.mark.parametrize(("value", "expected"), EXACT, ids=range(len(EXACT)))
def test_exact(recorded, value, expected):
    assert recorded(value) == (expected, [])


DEGRADED = {
    "nan": (float("nan"), "NaN", ""),
    "infinity": ([1, float("-inf")], [1, "-Infinity"], "/1"),
    "half an emoji": ("hi \ud83d", "hi \ufffd", ""),
    "half an emoji in a key": ({"\ud83d": 1}, {"\ufffd": 1}, ""),
    "cycle": (cycle(), {"name": "loop", "self": "<cycle>"}, "/self"),
    "endless integer": (1 << 20_000, "<int of 20001 bits>", ""),
    "tuple key": ({(1, 2): "a", "b": 2}, {"[1,2]": "a", "b": 2}, ""),
    "colliding keys": ({1: "int", "1": "text"}, {"1#0": "int", "1": "text"}, ""),
    "bytes": (b"\xff\x00", "<2 bytes: b'\\xff\\x00'>", ""),
    "broken dump": (BrokenDump(), "<BrokenDump>", ""),
    "broken mapping": (BrokenMapping(), "<BrokenMapping>", ""),
    "exception": (KeyError("k"), "KeyError: 'k'", ""),
    "duration": (datetime.timedelta(hours=1), "<timedelta 1:00:00>", ""),
    "class": (Item, "<type>", ""),
    "pointer escapes": ({"a/b~": object()}, {"a/b~": "<object>"}, "/a~1b~0"),
}


@pytest.mark.parametrize("case", DEGRADED)
def test_degraded(recorded, case):
    value, expected, pointer = DEGRADED[case]
    assert recorded(value) == (expected, [f"/args/x{pointer}"])


def test_proxy_that_raises(recorded):
    assert recorded(Hostile()) == ("<Hostile>", ["/args/x"])


def test_thousands_of_levels(recorded):
    value, degraded = recorded(nest(50_000))
    assert "<too deep>" in json.dumps(value)
    assert degraded == ["/args/x" + "/0" * 64]


def test_shared_parts_that_would_expand_for_ever(recorded, file):
    bomb = functools.reduce(lambda inner, _: [inner, inner], range(60), 0)
    hb = highbar.Highbar(file.path, max_value_bytes=5000)
    hb.record("f", {"x": bomb, "z": 2})
    assert file.one()["args"]["z"] == 2
    assert len(json.dumps(file.one()["args"], separators=",:")) < 5100
    assert file.one()["degraded"]


def test_very_many_degraded_parts_give_one_pointer(recorded):
    assert recorded([float("nan")] * 500) == (["NaN"] * 500, ["/args/x"])


def test_iterators_are_not_consumed(recorded):
    rows, lazy = iter([1, 2]), (n for n in [3])
    assert recorded([rows, lazy])[0] == ["<list_iterator>", "<generator>"]
    assert [*rows, *lazy] == [1, 2, 3]


def test_mistyped_model_warns_nobody(recorded, recwarn):
    assert recorded(Order.model_construct(id="x", placed=1))[0] == {"id": "x", "placed": 1}
    assert not recwarn


def test_dict_that_another_thread_is_changing(hb, file):
    shared, stop = {"first": Item("A1")}, threading.Event()

    def churn():
        while not stop.is_set():
            shared.update({n: [n] for n in range(20)})
            for n in range(20):
                del shared[n]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for n in range(300):
            hb.record("f", {"n": n, "shared": shared})
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert [record["args"]["n"] for record in file.records("tool")] == list(range(300))


@pytest.mark.parametrize(
    "value",
    ["x" * 5000, "日" * 900, "\0" * 900, list(range(5000)), {str(n): n for n in range(5000)}],
    ids=["text", "wide text", "escaped text", "list", "dict"],
)
def test_value_over_the_limit_is_cut(recorded, file, value):
    cut, degraded = recorded(value, highbar.Highbar(file.path, max_value_bytes=1000))
    assert 100 < len(json.dumps(cut, ensure_ascii=False, separators=",:").encode()) <= 1000
    assert degraded == ["/args/x"]


def test_limit_is_for_each_argument_and_exact(file):
    args = {"a": "x" * 98, "b": [Item("y" * 72)], "c": "z" * 99}
    highbar.Highbar(file.path, max_value_bytes=100).record("f", args)
    assert file.one()["args"]["b"] == [{"sku": "y" * 72, "colour": "red"}]
    assert file.one()["degraded"] == ["/args/c"]


@pytest.mark.parametrize("redact", [[], ["card"]])
def test_huge_string_is_not_copied(file, redact):
    hb = highbar.Highbar(file.path, redact=redact)
    result = {"rows": [{"blob": "\n" + "x" * 200_000_000}], "status": "ok"}
    tracemalloc.start()
    hb.record("f", result=result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
    assert file.one()["result"]["status"] == "ok"
    assert file.one()["degraded"] == ["/result/rows/0/blob"]


def test_to_json_gives_a_model_the_text_of_unknown_objects():
    class Money:
        def __str__(self):
            return "$5"

    assert to_json([Money(), Hostile(), Item("é")]) == (
        '["$5","<Hostile>",{"sku":"é","colour":"red"}]'
    )


any_text = st.text(st.characters(exclude_categories=()), max_size=8)
odd_keys = any_text | st.integers() | st.floats() | st.none() | st.dates() | st.tuples(any_text)
odd_leaves = (
    odd_keys
    | st.binary(max_size=8)
    | st.decimals()
    | st.sampled_from([Colour.PAIR, Size.SMALL, 1, object(), BrokenDump(), len])
    | st.builds(cycle)
    | st.builds(nest, st.just(200))
)
odd_values = st.recursive(
    odd_leaves,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(odd_keys, inner, max_size=4)
        | st.frozensets(odd_keys, max_size=3)
        | st.builds(Item, inner, inner)
        | st.builds(Point, inner, inner)
    ),
    max_leaves=12,
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | st.text()) | st.dictionaries(st.text(), inner | st.text()),
    max_leaves=12,
)
seeded = settings(SEEDED, max_examples=150, suppress_health_check=list(HealthCheck))


def resolve(record, pointer):
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        record = record[int(key) if isinstance(record, list) else key]
    return record


@seeded
@given(odd_values, st.sampled_from([400, 1_000_000]))
def test_any_value_is_one_strict_line_with_its_neighbours_intact(recorded, file, value, limit):
    recorded(value, highbar.Highbar(file.path, max_value_bytes=limit), small_limit=limit == 400)
    assert len(file.path.read_text("utf-8").splitlines()) == 2  # hello, and the call
    record = file.one()
    for pointer in record.get("degraded", []):
        resolve(record, pointer)


@seeded
@given(json_values)
def test_json_is_recorded_exactly_on_both_paths(recorded, value):
    assert recorded(value) == (value, [])
    assert recorded([value, Size.SMALL]) == ([value, 1], [])


@seeded
@given(json_values, st.integers(20, 200))
def test_value_is_cut_exactly_when_it_is_over_the_limit(file, value, limit):
    file.path.write_bytes(b"")
    highbar.Highbar(file.path, max_value_bytes=limit).record("f", result=[value, Size.SMALL])
    size = len(to_json([value, 1]).encode())
    assert ("degraded" in file.one()) == (size > limit)


@pytest.mark.parametrize("limit", [999, 20_000, 90_001, 1_000_000])
@pytest.mark.parametrize("shape", [list, set, lambda numbers: {str(n): [n] for n in numbers}])
def test_a_long_value_is_whole_or_keeps_just_under_half_the_limit(file, shape, limit):
    value = shape(range(20_000))
    whole = json.loads(json.dumps(value, default=list))
    highbar.Highbar(file.path, max_value_bytes=limit).record("f", result=value)
    kept = file.one()["result"]
    if len(json.dumps(whole, separators=",:")) <= limit:
        assert (kept, file.one().get("degraded")) == (whole, None)
    else:
        assert limit / 2 - 20 < len(json.dumps(kept, separators=",:")) <= limit / 2 + 2
        assert list(kept) == list(whole)[: len(kept)]
        assert file.one()["degraded"] == ["/result"]
