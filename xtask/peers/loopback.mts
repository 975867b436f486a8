// Preloaded into the conformance suite, whose servers would otherwise listen on every interface.

import { Server } from "node:net";

Server.prototype.listen = function (this: Server, ...args: unknown[]): Server {
  const [port, host] = args;
  if (typeof port !== "number") {
    throw new TypeError("only listen(port, …) can be kept on loopback");
  }
  const rest = args.slice(typeof host === "string" ? 2 : 1);
  // With a host, Node binds after an asynchronous lookup, but the suite reads the port at once.
  const internal = this as unknown as { _listen2(...args: unknown[]): void };
  const callback = rest.find((arg) => typeof arg === "function");
  if (callback) {
    this.once("listening", callback as () => void);
  }
  internal._listen2("127.0.0.1", port, 4, 511);
  return this;
};
