"""A server on version 2 of the official SDK. Usage: server_v2.py stdio|http|sse"""

import sys

from mcp.server.mcpserver import Context, MCPServer
from starlette.requests import Request

from serving import add, agent_of, greet, note, serve

server = MCPServer("python2", log_level="WARNING")
server.add_tool(add)
server.resource("note://{name}")(note)
server.prompt()(greet)


@server.tool()
def agent(context: Context[None, Request]) -> str:
    """Name the calling agent."""
    return agent_of(context.request_context.request)


match sys.argv[1]:
    case "http":
        serve(server.streamable_http_app())
    case "sse":
        serve(server.sse_app())
    case _:
        server.run()
