"""An MCP server behind the official SDK's authorization server. It prints its URL."""

import secrets
import socket
import time
from typing import TypedDict

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken


class Grant(TypedDict):
    """What a code passes on to its tokens."""

    client_id: str
    scopes: list[str]
    resource: str | None


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Consents to everything and keeps one pair of tokens. The SDK does the checking."""

    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: AccessToken | None = None
        self.refresh: RefreshToken | None = None

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_urlsafe()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: Client, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: Client, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(authorization_code)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.refresh if self.refresh and self.refresh.token == refresh_token else None

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return self.issue(refresh_token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access if self.access and self.access.token == token else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access = self.refresh = None

    def issue(self, proof: AuthorizationCode | RefreshToken) -> OAuthToken:
        grant = Grant(client_id=proof.client_id, scopes=proof.scopes, resource=proof.resource)
        self.access = AccessToken(token=secrets.token_urlsafe(), **grant)
        self.refresh = RefreshToken(token=secrets.token_urlsafe(), **grant)
        return OAuthToken(
            access_token=self.access.token, refresh_token=self.refresh.token, expires_in=3600
        )


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = AuthSettings.model_validate(
    {
        "issuer_url": origin,
        "resource_server_url": f"{origin}/mcp",
        "validate_token_resource": True,
        "required_scopes": ["notes"],
        "client_registration_options": {"enabled": True, "valid_scopes": ["notes"]},
    }
)
server = MCPServer("guarded", auth_server_provider=Provider(), auth=settings, log_level="WARNING")
app = server.streamable_http_app(json_response=True, stateless_http=True)
print(f"{origin}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
