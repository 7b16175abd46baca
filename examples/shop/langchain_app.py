"""The shop as a LangChain agent on Flask: `gunicorn shop.langchain_app:app`. No tool is edited."""

from langchain.agents import create_agent

import highbar_flask
import highbar_langchain
from shop import tools
from shop.flask_routes import create_app
from shop.scripted_langchain import ScriptedChatModel
from shop.tracing import hb

agent = create_agent(ScriptedChatModel(), tools.TOOLS)
highbar_langchain.instrument(hb, tools=agent)


def respond(message: str) -> str:
    return agent.invoke({"messages": [("user", message)]})["messages"][-1].text


app = create_app(respond)
highbar_flask.Tracing(app, hb=hb)
