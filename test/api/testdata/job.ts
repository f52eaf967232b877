// A client that knows the API only by the types that openapi-typescript generates. It runs a job, and prints what it saw as JSON.
import createClient from "openapi-fetch";
import type { components, operations, paths } from "./api.js";

type Schemas = components["schemas"];
type JobLine = operations["vmJob"]["responses"][200]["content"]["application/x-ndjson"];
type JobForm = operations["vmJob"]["requestBody"]["content"]["multipart/form-data"];

declare const process: { env: { API_URL: string; API_TOKEN: string; SOURCE_TAR_BASE64: string } };

const api = createClient<paths>({
  baseUrl: process.env.API_URL,
  headers: { Authorization: `Bearer ${process.env.API_TOKEN}` },
});

/** Returns the data of an answer, or throws its error. */
function must<Data>(answer: { data?: Data; error?: Schemas["ErrorBody"] }): NonNullable<Data> {
  if (answer.data == null) {
    throw new Error(answer.error?.error.message);
  }
  return answer.data;
}

async function* readLines(body: ReadableStream<BufferSource>): AsyncGenerator<JobLine> {
  let pending = "";
  for await (const text of body.pipeThrough(new TextDecoderStream())) {
    const lines = (pending + text).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines) {
      yield JSON.parse(line);
    }
  }
}

async function runJob(job: Schemas["JobRequest"], source: Blob) {
  const parts: JobForm = { job, source };
  const form = new FormData();
  form.append("job", JSON.stringify(job));
  form.append("source", source);
  const body = must(await api.POST("/v1/jobs", { body: parts, bodySerializer: () => form, parseAs: "stream" }));

  const seen = { stdout: "", stderr: "", archive: "" };
  for await (const line of readLines(body)) {
    seen.stdout += line.stdout ?? "";
    seen.stderr += line.stderr ?? "";
    seen.archive += line.archive_base64 ?? "";
    if (line.error) {
      throw new Error(line.error.message);
    }
    if (line.result) {
      return { ...seen, exitCode: line.result.exit_code };
    }
  }
  throw new Error("the stream ended without a result");
}

/** Is only type-checked: tsc fails if it accepts one of these mistakes. */
export async function mistakes(vm: Schemas["VM"], job: Schemas["Job"], line: JobLine) {
  // @ts-expect-error A command is a list.
  await api.POST("/v1/jobs", { body: { clone: "mac", command: "make" } });
  // @ts-expect-error A job needs a command.
  await api.POST("/v1/jobs", { body: { clone: "mac" } });
  // @ts-expect-error There is no such network mode.
  await api.POST("/v1/vms", { body: { image: "tahoe:26", net: "nat" } });
  // @ts-expect-error The path needs the VM's name.
  await api.GET("/v1/vms/{name}", {});
  // @ts-expect-error A job has no such state.
  console.log(job.state === "done");
  // @ts-expect-error A VM that has never run has no last exit.
  console.log(vm.last_exit.reason);
  // @ts-expect-error Only the last line has a result.
  console.log(line.result.exit_code);
}

/** Is only type-checked: none of this needs a test for null, or a cast. */
export function conveniences(event: Schemas["Event"], vm: Schemas["VM"], task: Schemas["Task"]) {
  const changed: Schemas["VM"] | undefined = event.vm;
  const tags: string[] = vm.snapshots;
  const cpus: number | undefined = vm.pending.cpus;
  const state: "running" | "succeeded" | "failed" | "cancelled" = task.state;
  return { changed, tags, cpus, state };
}

const base = must(await api.GET("/v1/vms/{name}", { params: { path: { name: "mac" } } }));
const source = new Blob([Uint8Array.from(atob(process.env.SOURCE_TAR_BASE64), (byte) => byte.charCodeAt(0))]);
const outcome = await runJob(
  {
    clone: base.name,
    warm: base.state === "suspended",
    name: "typed",
    copy_in: ["source:src"],
    copy_out: ["src/output:output"],
    workdir: "src",
    env: { SUFFIX: "!" },
    command: ["sh", "-c", 'cat input; echo "$(cat input)$SUFFIX" >output; echo failed >&2; exit 3'],
  },
  source,
);
const jobs = must(await api.GET("/v1/jobs"));
const removed = await api.GET("/v1/vms/{name}", { params: { path: { name: "typed" } } });

console.log(
  JSON.stringify({
    ...outcome,
    jobs: jobs.map((job) => `${job.vm} ${job.state} ${job.exit_code}`),
    errorKind: removed.error?.error.kind,
  }),
);
