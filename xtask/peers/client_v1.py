"""With the SDK's first major version: fail one call, and go on in the same session.

Usage: client_v1.py URL REFUSED_TOOL
"""

import asyncio
import json
import sys
from datetime import timedelta

from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamablehttp_client


async def call(session: ClientSession, tool: str) -> dict[str, object]:
    seen: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        seen.append(progress)

    result = await session.call_tool(tool, {"steps": 2, "ms": 50}, progress_callback=note)
    return {"result": result.structuredContent, "progress": seen}


async def main(url: str, refused_tool: str) -> None:
    async with (
        streamablehttp_client(url) as (reader, writer, _),
        ClientSession(reader, writer, read_timeout_seconds=timedelta(seconds=30)) as session,
    ):
        revision = (await session.initialize()).protocolVersion
        refusal = None
        try:
            await session.call_tool(refused_tool)
        except McpError as error:
            refusal = error.error.data
        names = [tool.name for tool in (await session.list_tools()).tools]
        calls = {name: await call(session, name) for name in names if name.endswith("__progress")}
        print(json.dumps({"revision": revision, "refusal": refusal, "calls": calls}))


asyncio.run(main(sys.argv[1], sys.argv[2]))
