"""A shop's server: `python -m support.mcp_shop LIBRARY [PORT]`, on stdio if it has no port."""

import sys

import highbar
import highbar_mcp


def make_server(library, hb):
    """With `hb` as None, there is no highbar in it."""
    middleware = [highbar_mcp.Middleware(hb)] if hb else []
    traced = hb.tool if hb else lambda function: function
    if library == "mcp":
        from mcp.server import MCPServer

        server = MCPServer("shop", middleware=middleware, log_level="CRITICAL")
    else:
        from fastmcp import FastMCP

        server = FastMCP("shop", middleware=middleware)

    @traced
    def charge(amount: float) -> None:
        pass

    @server.tool()
    def get_order(order_id: str, verbose: bool = False) -> dict:
        """Look an order up."""
        return {"id": order_id, "paid": True}

    @server.tool()
    @traced
    def refund(order_id: str) -> str:
        """Refund an order."""
        charge(-18.5)
        return "refunded"

    @server.tool()
    @traced
    def cancel(order_id: str) -> str:
        """Fail."""
        raise LookupError(f"no order {order_id}")

    return server


if __name__ == "__main__":
    library, *port = sys.argv[1:]
    options = {"show_banner": False} if library == "fastmcp" else {}
    server = make_server(library, highbar.Highbar())
    if port:
        server.run("streamable-http", host="127.0.0.1", port=int(port[0]), **options)
    else:
        server.run("stdio", **options)
