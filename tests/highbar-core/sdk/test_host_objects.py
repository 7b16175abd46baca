"""Recording the objects of real libraries runs none of their lazy code, and hides no loss."""

import _signal
import functools
import pickle
import signal

import pydantic
import pytest
from sqlalchemy import ForeignKey, create_engine, event, orm
from sqlmodel import Field, SQLModel
from starlette.datastructures import QueryParams

from highbar.providers import to_json


class Base(orm.MappedAsDataclass, orm.DeclarativeBase): ...


class Line(Base):
    __tablename__ = "lines"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    order_id: orm.Mapped[int] = orm.mapped_column(ForeignKey("orders.id"), init=False)


class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    lines: orm.Mapped[list[Line]] = orm.relationship()


class Customer(SQLModel, table=True):
    id: int = Field(primary_key=True)


class Cart(pydantic.BaseModel):
    prices: list[int]

    @pydantic.computed_field
    @functools.cached_property
    def total(self) -> int:
        return sum(self.prices)


@pytest.fixture
def session():
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    SQLModel.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all([Order(7, [Line(1)]), Customer(id=3)])
        session.commit()
        yield session
    engine.dispose()


def test_mapped_dataclass_runs_no_query(hb, file, session):
    order, queries = session.get(Order, 7), []
    event.listen(session.bind, "before_cursor_execute", lambda *args: queries.append(args))
    hb.record("f", result=order)
    assert not queries
    assert file.one()["result"] == {"id": 7, "lines": "<Unset>"}
    assert file.one()["degraded"] == ["/result/lines"]
    assert to_json(order) == '{"id":7,"lines":[{"id":1,"order_id":7}]}'
    assert queries


def test_expired_row_is_not_taken_for_an_empty_one(hb, file, session):
    customer = session.get(Customer, 3)
    session.commit()
    hb.record("f", result=customer)
    assert (file.one()["result"], file.one()["degraded"]) == ({"id": "<Unset>"}, ["/result/id"])


def test_computed_field_is_left_for_the_host_to_compute(hb, file):
    @hb.tool
    def add(carts, price):
        carts[0].prices.append(price)
        return carts[0].total

    assert add([Cart(prices=[1])], 2) == 3
    assert file.one()["args"]["carts"] == [{"prices": [1]}]
    assert to_json([Cart(prices=[1])]) == '[{"prices":[1],"total":1}]'


def test_multi_dict_keeps_every_value(hb, file):
    hb.record("f", QueryParams("id=1&id=2&page=3"))
    assert file.one()["args"] == {"id": ["1", "2"], "page": "3"}


def test_a_signal_handlers_repr_is_not_called(hb, file):
    class Server:
        def __repr__(self):
            raise AssertionError("it may wait for a lock")

        def stop(self, *args): ...

    previous = signal.signal(signal.SIGTERM, Server().stop)
    try:
        hb.record("f", result=float("nan"))
    finally:
        _signal.signal(signal.SIGTERM, int(previous))  # `signal.signal` would call it
    assert file.one()["result"] == "NaN"


def test_a_turn_can_be_pickled(hb):
    with hb.turn(message="hi") as turn:
        assert pickle.loads(pickle.dumps(turn)).message == "hi"
