import pytest
from celery import Celery
from celery.exceptions import Ignore, Reject

import highbar_celery
from highbar.testing import Watch


@pytest.fixture(scope="module")
def app(request):
    """An app whose broker and backend are in this process. Its tasks call `app.tool`."""
    app = Celery(broker="memory://", backend="cache+memory://", set_as_current=False)
    app.conf.update(
        broker_connection_retry_on_startup=False,
        broker_transport_options={"polling_interval": 0.005},
        task_default_queue=request.module.__name__,
        worker_prefetch_multiplier=0,
    )
    app.log.setup = lambda *args, **kwargs: None  # leave the other tests' logging alone
    task = {"bind": True, "shared": False}
    rejected = set()

    @app.task(name="act", **task)
    def act(self, *earlier, step="act"):
        return app.tool(step)

    @app.task(name="flaky", **task)
    def flaky(self):
        if self.request.retries < 2:
            raise self.retry(exc=OSError("busy"), countdown=0)
        return app.tool("flaky")

    @app.task(name="automatic", autoretry_for=[OSError], default_retry_delay=0, **task)
    def automatic(self):
        if not self.request.retries:
            raise OSError("busy")
        return app.tool("automatic")

    @app.task(name="broken", **task)
    def broken(self):
        raise ValueError("no stock")

    @app.task(name="hopeless", max_retries=1, **task)
    def hopeless(self):
        raise self.retry(exc=ValueError("no stock"), countdown=0)

    @app.task(name="ignored", **task)
    def ignored(self):
        raise Ignore

    @app.task(name="replaced", **task)
    def replaced(self):
        return self.replace(act.s(step="replacement"))

    @app.task(name="requeued", acks_late=True, **task)
    def requeued(self):
        if self.request.id not in rejected:
            rejected.add(self.request.id)
            raise Reject("not now", requeue=True)
        return app.tool("requeued")

    @app.task(name="on_error", **task)
    def on_error(self, task_id):
        return app.tool("on_error")

    yield app
    app.close()


@pytest.fixture(autouse=True)
def instrumented(app, hb):
    app.tool = hb.tool(lambda step: step, name="work")
    hb.declare("refund")
    highbar_celery.instrument(hb)
    yield
    highbar_celery.uninstrument()


@pytest.fixture
def watched(file, instrumented):
    """The trace of a test against a live server, in which only tags tell whose call it is."""
    watch = Watch(file.path, live=True, timeout=20)
    yield watch.begin()
    watch.end()
    watch.close()
