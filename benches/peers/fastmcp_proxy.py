"""FastMCP's proxy at its fastest. Usage: fastmcp_proxy.py URL PORT"""

import sys

import anyio
from fastmcp import Client
from fastmcp.server import create_proxy


async def main(url: str, port: int) -> None:
    # Given a URL, the proxy would connect again for each request. A connected client is reused.
    async with Client(url) as upstream:
        await create_proxy(upstream).run_http_async(
            host="127.0.0.1",
            port=port,
            show_banner=False,
            json_response=True,
            log_level="error",
            uvicorn_config={"access_log": False},
        )


anyio.run(main, sys.argv[1], int(sys.argv[2]), backend_options={"use_uvloop": True})
