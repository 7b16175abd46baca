"""The shop on the `openai` client and Flask: `gunicorn shop.openai_app:app`.

With OPENAI_API_KEY and SHOP_MODEL set it asks that model. Otherwise it asks a local server, such
as llama.cpp's, at SHOP_MODEL_URL. Its tests need neither.
"""

import os
from typing import Any

from openai import OpenAI

import highbar_flask
import highbar_openai
from shop import tools
from shop.flask_routes import create_app
from shop.tracing import hb

MAX_STEPS = 8
POLICY = "You are a shop's support agent. Look an order up first; refund only delivered orders."


def schema(tool: Any, **kinds: str) -> dict[str, Any]:
    properties = {name: {"type": kind} for name, kind in kinds.items()}
    parameters = {"type": "object", "properties": properties, "required": list(kinds)}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


SCHEMAS = [
    schema(tools.get_order, order_id="string"),
    schema(tools.search_products, query="string"),
    schema(tools.refund, order_id="string", amount="number"),
]

if os.environ.get("OPENAI_API_KEY") and os.environ.get("SHOP_MODEL"):
    client, model = OpenAI(), os.environ["SHOP_MODEL"]
else:
    url = os.environ.get("SHOP_MODEL_URL", "http://127.0.0.1:8080/v1")
    client, model = OpenAI(base_url=url, api_key="none"), "smollm2-360m"

dispatcher = highbar_openai.Dispatcher(hb, tools.TOOLS, schemas=SCHEMAS)


def respond(message: str) -> str:
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": message}]
    for _ in range(MAX_STEPS):
        response = client.chat.completions.create(model=model, messages=messages, tools=SCHEMAS)
        messages.append(response.choices[0].message)
        if not (replies := dispatcher.dispatch(response)):
            return response.choices[0].message.content or ""
        messages += replies
    return "Sorry, I could not finish that."


app = create_app(respond)
highbar_flask.Tracing(app, hb=hb)
