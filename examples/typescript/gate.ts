import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./sayso.js";

type Schemas = components["schemas"];

/** The call was not made this time. The message is fit for a model to read. */
export class Refused extends Error {}

const sayso = createClient<paths>({
  baseUrl: process.env.SAYSO_URL,
  headers: { Authorization: `Bearer ${process.env.SAYSO_TOKEN}` },
  // Every body below carries an id, or says the same thing again, so a retry is safe.
  async fetch(request) {
    for (;;) {
      const response = await fetch(request.clone()).catch(() => undefined);
      if (response && ![502, 503, 504].includes(response.status)) return response;
      console.error("Sayso is unavailable. Trying again.");
      await response?.body?.cancel();
      await sleep(2000);
    }
  },
});

function ok<T>({ data, error }: { data?: T; error?: Schemas["Problem"] }): T {
  if (data === undefined) throw new Error(`Sayso answered ${error?.status}: ${error?.detail}`);
  return data;
}

/** Waits for a decision. Returns the right to make the call once, or the result if it was made. */
async function claim(id: string): Promise<Schemas["Approved"] | { result: unknown }> {
  const path = { id };
  const body = { claim_id: randomUUID() };
  for (;;) {
    const request = ok(await sayso.GET("/v1/requests/{id}", { params: { path, query: { wait: 50 } } }));
    if (request.status === "pending") continue;
    if (request.status !== "approved") {
      throw new Refused(`The call was ${request.status}${request.reason ? `: ${request.reason}` : "."}`);
    }
    const claimed = await sayso.POST("/v1/requests/{id}/claim", { params: { path }, body });
    const problem = claimed.error;
    if (problem?.code === "unapproved") continue; // A stricter rule has reopened the request.
    if (problem?.code === "spent" && "result" in problem) return { result: problem.result };
    if (problem?.status === 409) throw new Refused(problem.detail);
    return ok(claimed);
  }
}

/**
 * Makes a call only once it is approved, with the approved arguments. `R` must be JSON.
 * `parameters` is the JSON Schema of `A`. Sayso refuses an edit that does not fit it.
 */
export async function gate<A extends Record<string, unknown>, R>(
  call: { id: string; agent: string; tool: string; arguments: A; parameters: Record<string, unknown> },
  run: (approved: A, idempotencyKey: string) => Promise<R>,
): Promise<R> {
  const { id } = ok(await sayso.POST("/v1/requests", { body: call }));
  const approved = await claim(id);
  if ("result" in approved) return approved.result as R;

  async function report(body: Schemas["Report"]) {
    const { error } = await sayso.POST("/v1/requests/{id}/outcome", { params: { path: { id } }, body });
    if (error) console.error(`Sayso did not record the outcome: ${error.detail}`);
  }

  let result: R;
  try {
    result = await run(approved.arguments as A, approved.idempotency_key);
  } catch (error) {
    await report({ error: String(error) });
    throw error;
  }
  await report({ result: result ?? null });
  return result;
}
