"""Telling a model request from other traffic."""

from __future__ import annotations

import os
import re
from typing import Any
from urllib.parse import urlsplit

from .exchange import Api, HttpRequest

#: The variables from which clients take their base URL, each with its default if it has one.
BASE_URL_VARIABLES = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": None,
    "AZURE_OPENAI_ENDPOINT": None,
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "ANTHROPIC_API_URL": None,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GOOGLE_VERTEX_BASE_URL": "https://aiplatform.googleapis.com",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://bedrock-runtime.{region}.amazonaws.com",
}
_PROVIDER_HOST = re.compile(
    r"(\w+\.)?api\.openai\.com|api\.anthropic\.com|openrouter\.ai"
    r"|(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com"
    r"|bedrock(-agent)?-runtime(-fips)?\.[\w-]+\.amazonaws\.com"
    r"|[\w-]+\.(openai|services\.ai)\.azure\.com"
    r"|api\.(cerebras|cohere|fireworks|mistral|perplexity|together|x)\.ai"
    r"|api\.(cohere|deepseek|groq|voyageai)\.com|api\.together\.xyz"
)
#: User agents of providers' own clients. They reveal a provider whose base URL was set in code.
_PROVIDERS_CLIENT = re.compile(r"(Async)?((Azure)?OpenAI|Anthropic\w*|Agents)/Python|google-genai")
_PATHS = {
    Api.CHAT: re.compile(r"/chat/completions$"),
    Api.RESPONSES: re.compile(r"/responses$"),
    Api.MESSAGES: re.compile(r"/messages$"),
    Api.GEMINI: re.compile(r":(generate|streamGenerate)Content$"),
    Api.CONVERSE: re.compile(r"/model/.+/converse(-stream)?$"),
}
#: Paths that only a model's API has.
_OTHER_PATH = re.compile(
    r"(:(countTokens|embedContent|batchEmbedContents|rawPredict|streamRawPredict)"
    r"|/model/.+/(invoke|invoke-with-response-stream|count-tokens)"
    r"|/deployments/[^/]+/(embeddings|completions|audio/\w+|images/\w+)"
    r"|/messages/count_tokens|/responses/(compact|input_tokens)"
    r"|/v1/(audio/(speech|transcriptions|translations)|images/(edits|generations)))$"
)
#: Paths that an app may have too. A request to one counts only if its body names a model.
_SHARED_PATH = re.compile(r"/(completions|embeddings|moderations|api/(chat|embed|generate))$")
_WRITES_TEXT = re.compile(
    r"(/completions|/compact|/api/(chat|generate)|awPredict|/model/(?!.*embed).+/invoke[\w-]*)$"
)


def path_of(http: HttpRequest) -> str:
    return urlsplit(http.url).path.rstrip("/")


def may_be_for_a_model(http: HttpRequest) -> bool:
    """Judge by the URL and headers alone, since other traffic's body must not be read."""
    patterns = [*_PATHS.values(), _OTHER_PATH, _SHARED_PATH]
    has_path = http.method == "POST" and any(each.search(path_of(http)) for each in patterns)
    return has_path or is_to_a_provider(http)


def is_to_a_provider(http: HttpRequest) -> bool:
    if _PROVIDER_HOST.fullmatch(urlsplit(http.url).hostname or ""):
        return True
    if _PROVIDERS_CLIENT.match(http.headers.get("user-agent", "")):
        return True
    bases = filter(None, map(os.environ.get, BASE_URL_VARIABLES))
    return _place(http.url).startswith(tuple(map(_place, bases)))


def _place(url: str) -> str:
    """Normalise a URL, so that `startswith` tells whether another URL is under it."""
    parts = urlsplit(url.strip())
    host = parts.netloc.rpartition("@")[2].lower()
    host = host.removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}/"


def api_of(http: HttpRequest, body: Any) -> Api | None:
    """Return the request's model API, or None, as when a tool merely posts to `/messages`."""
    path, fields = path_of(http), body if isinstance(body, dict) else {}
    if http.method == "POST":
        for api, pattern in _PATHS.items():
            if pattern.search(path) and _has_the_fields_of(api, fields):
                return api
        if _OTHER_PATH.search(path) or (_SHARED_PATH.search(path) and "model" in fields):
            return Api.OTHER
    return Api.OTHER if is_to_a_provider(http) else None


def _has_the_fields_of(api: Api, body: dict[str, Any]) -> bool:
    if api is Api.CHAT:
        return "messages" in body
    if api is Api.MESSAGES:
        return "messages" in body and "model" in body
    if api is Api.RESPONSES:  # a stored prompt or an earlier response can name the model
        is_stored = "previous_response_id" in body or isinstance(body.get("prompt"), dict)
        return "model" in body or is_stored
    return True


def is_a_model_call(api: Api, path: str) -> bool:
    """Whether budgets count this request. They skip embedding, moderation and token counting."""
    return api is not Api.OTHER or _WRITES_TEXT.search(path) is not None


def is_a_trace_upload(http: HttpRequest) -> bool:
    """The Agents SDK sends its own traces from a thread, at times that no test controls."""
    return path_of(http).endswith("/traces/ingest")
