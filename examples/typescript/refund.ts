import { gate, Refused } from "./gate.js";

type Refund = { order_id: string; amount: number };

const parameters = {
  type: "object",
  properties: { order_id: { type: "string" }, amount: { type: "number", exclusiveMinimum: 0 } },
  required: ["order_id", "amount"],
  additionalProperties: false,
};

async function refund({ order_id, amount }: Refund): Promise<string> {
  console.log("Paying.");
  return `Refunded ${amount} for order ${order_id}.`;
}

const [order_id = "A1", amount = "300"] = process.argv.slice(2);
const wanted: Refund = { order_id, amount: Number(amount) };
// With the same id, a restarted program takes up the request that it opened before.
const id = `refund-${order_id}`;

try {
  console.log(`Asking for approval of ${id}.`);
  console.log(await gate({ id, agent: "support", tool: "refund", arguments: wanted, parameters }, refund));
} catch (error) {
  if (!(error instanceof Refused)) throw error;
  console.log(error.message);
  process.exitCode = 1;
}
