"""The tools that the provider ran, which show only in how a reply is grounded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from highbar.adapter import ToolSpec
from highbar.providers import get_field

#: Only a search is declared, since every one leaves its queries. ADK drops the list of the pages
#: that `url_context` read, so one that the reply does not cite is not seen.
SEARCHES = {
    name: ToolSpec.from_schema(name, None) for name in ("google_search", "enterprise_web_search")
}
GAP = "a reply is grounded in sources, and does not say which of the provider's tools read them"

#: A search cites its results by way of this path.
_SEARCH_RESULT = "/grounding-api-redirect/"


def offered_in(llm_request: Any) -> set[str]:
    """Return the kinds of tool in a request, and of retrieval."""
    tools = get_field(llm_request, "config", "tools") or ()
    holders = filter(None, [*tools, *(get_field(tool, "retrieval") for tool in tools)])
    return {kind for each in holders for kind, value in vars(each).items() if value is not None}


def read_grounding(grounding: Any, offered: set[str]) -> Iterator[tuple[str | None, Any]]:
    """Yield each call's name and arguments. The name is None if it would be a guess."""

    def cited(kind: str) -> list[Any]:
        chunks = get_field(grounding, "grounding_chunks") or ()
        return list(filter(None, (get_field(chunk, kind) for chunk in chunks)))

    queries = [
        query
        for kind in ("web_search_queries", "image_search_queries")
        for query in get_field(grounding, kind) or ()
    ]
    searches = offered & SEARCHES.keys()
    is_of_maps = "google_maps" in offered and not searches
    if queries and not is_of_maps:
        names = searches or {"google_search"}
        yield min(names) if len(names) == 1 else None, {"queries": queries}
    if cited("maps") or (queries and is_of_maps):
        yield "google_maps", {"queries": queries} if queries and is_of_maps else None

    urls = [page.uri or "" for page in cited("web")]
    may_be_read = "url_context" in offered and any(_SEARCH_RESULT not in url for url in urls)
    if may_be_read and not queries:
        yield "url_context", {"urls": urls}
    elif may_be_read or ((urls or cited("image")) and not queries):
        yield None, None

    asked = get_field(grounding, "retrieval_queries")
    if cited("retrieved_context") or (asked and "google_maps" not in offered):
        stores = offered & {"vertex_ai_search", "vertex_rag_store", "file_search"}
        name = "vertex_ai_search" if stores == {"vertex_ai_search"} else None
        yield name, {"queries": asked} if asked else None
