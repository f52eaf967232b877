// @ts-check
// An agent's session, through npm's client. The arguments are the server's command line.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

/** @typedef {import("@modelcontextprotocol/sdk/types.js").CallToolResult} Result */
/** @typedef {Record<string, string | number | boolean>} Arguments */
/** @typedef {{name: string, state: string, ready?: boolean, snapshots: string[]}} VM */
/** @typedef {{exit_code: number, stdout: string, stderr: string}} Outcome */

const [command, ...args] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);
const client = new Client({ name: "test", version: "1" });

/** @type {Error[]} What the client could not read, such as a stray line on the server's output. */
const protocolErrors = [];
client.onerror = (/** @type {Error} */ error) => {
  // The client handles a result at once and progress a moment later, so it drops progress that came just before.
  if (!error.message.includes("progress notification for an unknown token")) {
    protocolErrors.push(error);
  }
};

/** @type {number[]} The progress of the latest call. */
let progress = [];

/**
 * @param {string} name
 * @param {Arguments} input
 * @returns {Promise<Result>}
 */
async function call(name, input) {
  progress = [];
  const result = await client.callTool({ name, arguments: input }, undefined, {
    onprogress: (update) => progress.push(update.progress),
    resetTimeoutOnProgress: true,
  });
  return /** @type {Result} */ (result);
}

/**
 * Calls a tool that must succeed, and returns its first text.
 * @param {string} name
 * @param {Arguments} input
 * @returns {Promise<string>}
 */
async function ok(name, input) {
  const result = await call(name, input);
  const [first] = result.content;
  assert.ok(!result.isError && first.type === "text", `${name}: ${JSON.stringify(result.content)}`);
  return first.text;
}

/**
 * @param {string} line
 * @returns {Promise<Outcome>}
 */
async function shell(line) {
  return JSON.parse(await ok("exec", { command: line }));
}

async function listTools() {
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name).sort(), [
    "computer", "exec", "read_file", "vm_create", "vm_list", "vm_remove", "vm_restore", "vm_snapshot", "vm_start", "write_file",
  ]);
  for (const tool of tools) {
    for (const [name, field] of Object.entries(tool.inputSchema.properties ?? {})) {
      assert.ok("description" in field && "type" in field && typeof field.type === "string", `${tool.name}.${name} needs a description and one type`);
    }
  }
}

async function typeAndRead() {
  await ok("exec", { command: String.raw`printf '\033[2J\033[5;5H' >/dev/tty1`, sudo: true });
  await ok("computer", { action: "type", text: "Open sesame" });
  await ok("computer", { action: "key", text: "Return" });
  await ok("computer", { action: "wait_for_text", text: "Open sesame", duration: 60 });
  assert.match(await ok("computer", { action: "read_text" }), /Open sesame/);

  const picture = (await call("computer", { action: "screenshot" })).content.find((part) => part.type === "image");
  assert.equal(picture?.mimeType, "image/png");
  const png = Buffer.from(picture.data, "base64");
  assert.deepEqual([png.readUInt32BE(16), png.readUInt32BE(20)], [1280, 800]); // the size in its header
}

async function breakAndRestore() {
  await ok("write_file", { path: "work/hello", content: "#!/bin/sh\necho héllo\n", mode: "755" });
  await ok("vm_snapshot", { tag: "good" });
  await ok("exec", { command: "rm -r ~cocoon/work /usr/bin/sw_vers && sync && sync", sudo: true });
  assert.equal((await shell("sw_vers")).exit_code, 127);
  assert.ok((await call("read_file", { path: "work/hello" })).isError);

  /** @type {VM} */
  const restored = JSON.parse(await ok("vm_restore", { tag: "good", wait: 300 }));
  assert.ok(restored.ready);
  assert.ok(progress.length > 0, "a boot reports progress");
  assert.ok(progress.every((value, i) => i === 0 || value > progress[i - 1]), `progress must grow: ${progress}`);
  assert.deepEqual(await shell("sw_vers >/dev/null && work/hello"), { exit_code: 0, stdout: "héllo\n", stderr: "" });
}

await client.connect(new StdioClientTransport({ command, args, env }));
try {
  await listTools();
  /** @type {VM} */
  const vm = JSON.parse(await ok("vm_create", { wait: 300 }));
  assert.ok(vm.ready);
  await typeAndRead();
  await breakAndRestore();
  assert.deepEqual(protocolErrors, []);
  console.log(vm.name);
} finally {
  await client.close();
}
