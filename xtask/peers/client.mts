// Lists tools, calls each `…__progress`, and prints a report.
// Usage: client.mts auto|legacy URL | COMMAND ARG…

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Call {
  result: unknown;
  progress: number[];
}

async function call(client: Client, name: string): Promise<Call> {
  const progress: number[] = [];
  const result = await client.callTool(
    { name, arguments: { steps: 2, ms: 50 } },
    { onprogress: (report) => progress.push(report.progress) },
  );
  return { result: result.structuredContent, progress };
}

const [mode, target, ...args] = process.argv.slice(2);
const client = new Client(
  { name: "interop", version: "1.0.0" },
  { versionNegotiation: { mode: mode === "legacy" ? "legacy" : "auto" } },
);
await client.connect(
  args.length > 0
    ? new StdioClientTransport({ command: target, args })
    : new StreamableHTTPClientTransport(new URL(target)),
);

const calls: Record<string, Call> = {};
for (const { name } of (await client.listTools()).tools) {
  if (name.endsWith("__progress")) {
    calls[name] = await call(client, name);
  }
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), calls }));
await client.close();
