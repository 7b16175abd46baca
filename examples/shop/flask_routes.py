"""The web layer of the shops that run on Flask."""

from collections.abc import Callable

from flask import Flask, request

from shop.tracing import hb


def create_app(respond: Callable[[str], str]) -> Flask:
    app = Flask(__name__)

    @app.post("/chat")
    def chat() -> dict[str, str]:
        hb.current_turn.message = message = request.get_json()["message"]
        hb.current_turn.response = response = respond(message)
        return {"response": response}

    @app.get("/health")
    def health() -> dict[str, bool]:
        return {"ok": True}

    return app
