#!/usr/bin/env node
// Stands in for a browser: follows redirects on loopback, and keeps their cookies.
// Usage: browser.mts URL

const cookies = new Map<string, string>();

async function open(url: URL): Promise<void> {
  if (url.hostname !== "127.0.0.1") {
    throw new Error(`${url.origin} is not on loopback`);
  }
  const headers = { cookie: [...cookies.values()].join("; ") };
  const response = await fetch(url, { redirect: "manual", headers });
  for (const cookie of response.headers.getSetCookie()) {
    cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
  }
  const location = response.headers.get("location");
  if (location !== null) {
    return open(new URL(location, url));
  }
  if (!response.ok) {
    throw new Error(`${url.pathname}: HTTP ${response.status}: ${await response.text()}`);
  }
}

await open(new URL(process.argv[2]));

export {};
