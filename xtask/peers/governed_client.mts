// Calls each tool in turn, answers each form as told, and prints what came of it.
// Usage: governed_client.mts auto|legacy STEPS URL | COMMAND ARG…

import {
  Client,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Step {
  tool: string;
  text: string;
  answer: "accept" | "decline";
}

interface Outcome {
  form?: string;
  result?: unknown;
  error?: unknown;
}

function dataOf(error: unknown): unknown {
  if (error instanceof ProtocolError) {
    return error.data;
  }
  // The SDK does not read the JSON-RPC error in a 429.
  if (error instanceof SdkHttpError && error.status === 429) {
    return JSON.parse(String(error.data.text)).error.data;
  }
  throw error;
}

const [mode, json, target, ...args] = process.argv.slice(2);
const steps: Step[] = JSON.parse(json);
const outcomes: Outcome[] = [];
const client = new Client(
  { name: "interop", version: "1.0.0" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: mode === "legacy" ? "legacy" : "auto" },
  },
);
client.setRequestHandler("elicitation/create", (request) => {
  outcomes[outcomes.length - 1].form = request.params.message;
  return { action: steps[outcomes.length - 1].answer };
});
await client.connect(
  args.length > 0
    ? new StdioClientTransport({ command: target, args })
    : new StreamableHTTPClientTransport(new URL(target)),
);

for (const { tool, text } of steps) {
  const outcome: Outcome = {};
  outcomes.push(outcome);
  try {
    outcome.result = (await client.callTool({ name: tool, arguments: { text } })).structuredContent;
  } catch (error) {
    outcome.error = dataOf(error);
  }
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), outcomes }));
await client.close();
