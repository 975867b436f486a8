"""Print FastMCP's first five tools for each query of a data set. Usage: fastmcp_search.py FILE"""

import json
import sys

import anyio
from fastmcp import Client, FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool


async def main(file: str) -> None:
    data = json.loads(await anyio.Path(file).read_text(encoding="utf-8"))
    server = FastMCP(transforms=[BM25SearchTransform(max_results=5)])
    labels: dict[str, str] = {}
    for name, tools in data["servers"].items():
        for tool in tools:
            # As FastMCP names the tools of a mounted server.
            mounted = f"{name}_{tool['name']}"
            labels[mounted] = f"{name}/{tool['name']}"
            about, schema = tool.get("description"), tool["inputSchema"]
            server.add_tool(Tool(name=mounted, description=about, parameters=schema))
    async with Client(server) as client:
        for each in data["queries"]:
            result = await client.call_tool_mcp("search_tools", {"query": each["query"]})
            found = (result.structured_content or {})["result"]
            print(json.dumps([labels[tool["name"]] for tool in found]))


anyio.run(main, sys.argv[1])
