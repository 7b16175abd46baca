"""Recording an argument runs none of the host's code, at any depth."""

import collections
import collections.abc
import dataclasses
import os
import pathlib
import types
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import highbar
from support.handmade import SEEDED

touches = []
METHODS = [
    *("__getattribute__", "__getattr__", "__getitem__", "__iter__", "__len__", "__contains__"),
    *("__eq__", "__hash__", "__bool__", "__repr__", "__str__", "__format__", "__fspath__"),
    *("__length_hint__", "__reversed__", "__lt__", "items", "keys", "values", "get", "copy"),
]


def spy(base):
    """Return a subclass that notes every access, and then behaves as its base does."""

    def noting(name):
        original = getattr(base, name, None)

        def method(self, *args):
            touches.append(f"{base.__name__}.{name}")
            if name == "__hash__":
                return id(self)
            if original is None:
                raise AttributeError(name)
            return original(self, *args)

        return method

    return type(f"Spy{base.__name__}", (base,), {name: noting(name) for name in METHODS})


@dataclasses.dataclass
class Box:
    content: object


Pair = collections.namedtuple("Pair", "left right")
SPIES = {
    base: spy(base)
    for base in (
        *(object, dict, list, tuple, set, str, int, bytes, KeyError, Box, Pair, uuid.UUID),
        *(collections.OrderedDict, collections.UserDict, collections.ChainMap, collections.deque),
        *(collections.abc.Mapping, collections.abc.Set, collections.abc.Sequence, os.PathLike),
        *(types.SimpleNamespace, pathlib.PurePosixPath),
    )
}
Store = SPIES[collections.abc.Mapping]

leaves = st.one_of(
    st.integers(0, 3),
    *(st.builds(SPIES[base]) for base in (object, str, int, bytes, set, KeyError, os.PathLike)),
    *(st.builds(SPIES[base]) for base in (collections.abc.Set, collections.abc.Sequence)),
    st.builds(SPIES[uuid.UUID], int=st.just(1)),
    st.builds(SPIES[pathlib.PurePosixPath]),
    st.builds(Store),
    st.builds(Store).map(types.MappingProxyType),
    st.builds(Store).map(collections.ChainMap),
    st.builds(Store).map(collections.abc.ItemsView),
    st.builds(SPIES[object]).map(KeyError),
)


def containers(inner):
    keys = st.sampled_from(["a", "card"]) | st.builds(SPIES[str]) | st.builds(SPIES[object])
    dicts = st.lists(st.tuples(keys, inner), max_size=3).map(dict)
    lists = st.lists(inner, max_size=3) | inner.map(lambda item: [0] * 20 + [item] + [0] * 20)
    mappings = (dict, collections.OrderedDict, collections.UserDict, collections.ChainMap)
    sequences = (list, tuple, collections.deque)
    return st.one_of(
        *(dicts.map(kind) for base in mappings for kind in (base, SPIES[base])),
        *(lists.map(kind) for base in sequences for kind in (base, SPIES[base])),
        dicts.map(types.MappingProxyType),
        *(st.builds(kind, inner) for kind in (Box, SPIES[Box])),
        *(st.builds(kind, inner, inner) for kind in (Pair, SPIES[Pair])),
        st.builds(SPIES[types.SimpleNamespace], field=inner),
    )


# Behind a function, since Hypothesis would touch a value to report it.
makers = st.recursive(leaves, containers, max_leaves=6).map(lambda value: lambda: value)


@settings(SEEDED, max_examples=300, suppress_health_check=list(HealthCheck))
@given(makers, st.sampled_from([{}, {"redact": ["card"]}, {"max_value_bytes": 50}]))
def test_no_object_is_touched(file, make, options):
    value = make()
    file.path.write_bytes(b"")
    hb = highbar.Highbar(file.path, **options)
    tool = hb.tool(lambda value, card, key: None, name="use", omit=["key"])
    touches.clear()
    with hb.turn(tag=value):
        tool(value, value, value)
        hb.run_tool("use", {"value": value, "card": 1, "key": value}, tool)
        hb.record_llm(requested=[{"fn": "use", "args": {"value": value}}])
    assert not touches
    assert len(file.records("tool")) == 2


class Recent(collections.OrderedDict):
    def __getitem__(self, key):
        self.move_to_end(key)
        return super().__getitem__(key)


class Settings(collections.UserDict):
    pass


@pytest.mark.parametrize(
    "mapping",
    [
        Recent(a=1, b=2),
        collections.defaultdict(int, a=1, b=2),
        Settings(a=1, b=2),
        collections.ChainMap({"a": 1}, types.MappingProxyType({"a": 0, "b": 2})),
    ],
)
def test_a_dict_and_its_standard_wrappers_are_read(hb, file, mapping):
    hb.record("f", {"x": [mapping]})
    assert (file.one()["args"], file.one().get("degraded")) == ({"x": [{"a": 1, "b": 2}]}, None)


def test_another_mapping_is_named_as_an_argument_and_read_as_a_result(hb, file):
    class Lazy(collections.abc.Mapping):
        __getitem__, __iter__, __len__ = {"a": 1}.get, {"a": 1}.__iter__, {"a": 1}.__len__

    hb.tool(lambda store: store, name="f")(Lazy())
    assert file.one()["args"]["store"].endswith("Lazy>")
    assert (file.one()["result"], file.one()["degraded"]) == ({"a": 1}, ["/args/store"])


@pytest.mark.parametrize(
    ("module", "build"),
    [
        ("starlette.datastructures", lambda m: m.QueryParams("id=1&id=2&page=3")),
        (
            "starlette.datastructures",
            lambda m: m.Headers(raw=[(b"id", b"1"), (b"id", b"2"), (b"page", b"3")]),
        ),
        ("werkzeug.datastructures", lambda m: m.ImmutableMultiDict(PAIRS)),
        ("werkzeug.datastructures", lambda m: m.Headers(PAIRS)),
        ("django.utils.datastructures", lambda m: m.MultiValueDict({"id": [*"12"], "page": ["3"]})),
        (
            "django.utils.datastructures",
            lambda m: m.CaseInsensitiveMapping({"id": [*"12"], "page": "3"}),
        ),
    ],
)
def test_the_multidicts_and_headers_of_web_frameworks_are_read(hb, file, module, build):
    hb.record("f", {"form": build(pytest.importorskip(module))})
    assert file.one()["args"] == {"form": {"id": ["1", "2"], "page": "3"}}


PAIRS = [("id", "1"), ("id", "2"), ("page", "3")]
