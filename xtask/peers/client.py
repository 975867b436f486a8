"""List tools, call each `…__progress`, and print a report.

Usage: client.py auto|legacy URL | COMMAND ARG…
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def call(client: Client, tool: str) -> dict[str, object]:
    seen: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        seen.append(progress)

    result = await client.call_tool(tool, {"steps": 2, "ms": 50}, progress_callback=note)
    return {"result": result.structured_content, "progress": seen}


async def main(mode: str, target: str, args: list[str]) -> None:
    server = StdioServerParameters(command=target, args=args) if args else target
    async with Client(server, mode=mode) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        calls = {name: await call(client, name) for name in names if name.endswith("__progress")}
        print(json.dumps({"revision": client.protocol_version, "calls": calls}))


asyncio.run(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
