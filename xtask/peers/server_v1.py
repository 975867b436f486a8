"""A server on version 1 of the official SDK. Usage: server_v1.py stdio|http|sse"""

import sys

from mcp.server.fastmcp import FastMCP

from serving import add, agent_of, greet, note, serve

server = FastMCP("python1", log_level="WARNING")
server.add_tool(add)
server.resource("note://{name}")(note)
server.prompt()(greet)


@server.tool()
def agent() -> str:
    """Name the calling agent."""
    return agent_of(server.get_context().request_context.request)


if sys.argv[1] == "stdio":
    server.run()
else:
    serve(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())
