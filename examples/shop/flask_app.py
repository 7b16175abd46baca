"""The shop on Flask: `gunicorn shop.flask_app:app`."""

import highbar_flask
from shop import agent
from shop.flask_routes import create_app
from shop.tracing import hb

app = create_app(agent.respond)
highbar_flask.Tracing(app, hb=hb)
