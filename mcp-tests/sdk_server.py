"""A server made with the official Python SDK. It keeps notes in its working folder.

With no arguments it speaks on standard input and output. With a port, a bearer token and one of
`events`, `json` and `stateless`, it serves streamable HTTP.
"""

import fcntl
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.auth.provider import AccessToken, TokenVerifier
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AnyHttpUrl


class OneToken(TokenVerifier):
    def __init__(self, token: str) -> None:
        self.token = token

    async def verify_token(self, token: str) -> AccessToken | None:
        if token != self.token:
            return None
        return AccessToken(token=token, client_id="tests", scopes=[])


def append(path: str, line: str) -> None:
    with open(path, "a") as file:
        print(line, file=file)


def add(text: str) -> str:
    """Keeps a note."""
    append("notes.txt", text)
    return f"added {text}"


def read() -> str:
    """Gives the notes."""
    return Path("notes.txt").read_text()


def crash(text: str) -> str:
    """Keeps a note, and dies before it can say so."""
    append("notes.txt", text)
    os._exit(1)


def complain() -> str:
    """Fails."""
    raise ToolError("the notebook is full")


def chart() -> Image:
    """Draws the notes."""
    return Image(data=b"\x89PNG\r\n\x1a\n", format="png")


def with_tools(server: MCPServer) -> MCPServer:
    for tool in (add, read, crash, complain, chart):
        server.add_tool(tool)
    return server


def serve_http(port: int, token: str, style: str) -> None:
    auth = AuthSettings(issuer_url=AnyHttpUrl(f"http://127.0.0.1:{port}"), resource_server_url=None)
    server = with_tools(MCPServer(log_level="ERROR", auth=auth, token_verifier=OneToken(token)))
    app = server.streamable_http_app(
        json_response=style == "json", stateless_http=style == "stateless"
    )
    listener = socket.create_server(("127.0.0.1", port))
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    # The system releases the lock when the process ends, which is how a test sees that it has.
    alive = open("alive", "w")
    fcntl.flock(alive, fcntl.LOCK_SH)
    append("pids", str(os.getpid()))
    match sys.argv[1:]:
        case [port, token, style]:
            serve_http(int(port), token, style)
        case _:
            with_tools(MCPServer(log_level="ERROR")).run()
