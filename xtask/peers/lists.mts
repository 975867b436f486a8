// Asks for every list, and prints the names in each. The SDK throws on a list that it rejects.
// Usage: lists.mts auto|legacy URL

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [mode, url] = process.argv.slice(2);
const client = new Client(
  { name: "interop", version: "1.0.0" },
  { versionNegotiation: { mode: mode === "legacy" ? "legacy" : "auto" } },
);
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

const lists: { name: string }[][] = [
  (await client.listTools()).tools,
  (await client.listPrompts()).prompts,
  (await client.listResources()).resources,
  (await client.listResourceTemplates()).resourceTemplates,
];
console.log(JSON.stringify(lists.flat().map(({ name }) => name)));
await client.close();
