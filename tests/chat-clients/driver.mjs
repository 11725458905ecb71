// Drives the real chat clients for tests/support/chat_clients.py, by one JSON line for each command.
// It is evaluated in the folder that has their packages.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import * as ai6 from "ai6";
import * as ai7 from "ai7";

class AiSdk {
  static async open(ai, { url, headers, id, history = true }) {
    const api = `${url}/v1/chat/ai-sdk/concierge`;
    const version = ai === ai7 ? "?version=7" : "";
    const tab = new AiSdk();
    tab.ai = ai;
    tab.load = async (query = "") =>
      (await (await fetch(`${api}/${id}${query}`, { headers })).json()).messages;
    const state = {
      status: "ready",
      messages: history ? await tab.load() : [],
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (at, message) =>
        (state.messages = state.messages.with(at, structuredClone(message))),
      snapshot: structuredClone,
    };
    tab.chat = new (class extends ai.AbstractChat {})({
      id,
      state,
      transport: new ai.DefaultChatTransport({
        api,
        headers,
        fetch: (address, options) => {
          tab.posts += options.method === "POST";
          return fetch(address + version, options);
        },
      }),
      sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
      onToolCall: () => tab.faults.push("The browser was asked to run a tool."),
    });
    return tab;
  }

  posts = 0;
  faults = [];
  resuming = false;

  say({ text, files = [] }) {
    const parts = files.map(({ name, type, base64 }) => ({
      type: "file",
      filename: name,
      mediaType: type,
      url: `data:${type};base64,${base64}`,
    }));
    this.chat.sendMessage({ text, files: parts });
  }

  answer({ approved, reason }) {
    for (const part of this.chat.lastMessage.parts)
      if (part.state === "approval-requested")
        this.chat.addToolApprovalResponse({ id: part.approval.id, approved, reason });
  }

  resume() {
    this.resuming = true;
    this.chat.resumeStream().finally(() => (this.resuming = false));
  }

  retry() {
    this.chat.regenerate();
  }

  // What a page does while staff decide.
  async poll() {
    const { after } = this.chat.lastMessage.metadata.sayso;
    this.chat.messages = await this.load(`?wait=20&after=${after}`);
    await this.chat.resumeStream();
  }

  async close() {
    await this.chat.stop();
  }

  tamper({ from, to }) {
    this.chat.messages = JSON.parse(JSON.stringify(this.chat.messages).replaceAll(from, to));
  }

  async check() {
    await this.ai.validateUIMessages({ messages: await this.load() });
  }

  look() {
    const line = (role, part) => {
      if (part.type === "text") return `${role}: ${part.text}`;
      if (part.type === "file") return `file: ${part.filename}`;
      if (!this.ai.isToolUIPart(part)) return [];
      const states = { "approval-requested": "asks", "output-denied": "rejected" };
      const status = part.output?.status ?? states[part.state] ?? part.state;
      return `${this.ai.getToolName(part)} ${JSON.stringify(part.input)}: ${status}`;
    };
    const { messages, status, error, lastMessage } = this.chat;
    return {
      lines: messages.flatMap(({ role, parts }) => parts.flatMap((part) => line(role, part))),
      busy: this.resuming || status === "submitted" || status === "streaming",
      waiting: Boolean(lastMessage?.metadata?.sayso.waiting),
      error: error?.message ?? this.faults[0] ?? null,
      posts: this.posts,
      raw: JSON.stringify(messages),
    };
  }
}

class AgUi {
  static async open({ url, headers, id, history = true }) {
    const tab = new AgUi();
    tab.agent = new HttpAgent({ url: `${url}/v1/chat/ag-ui/concierge`, threadId: id, headers });
    if (history) tab.run();
    return tab;
  }

  posts = 0;
  busy = false;
  waiting = false;
  error = null;
  custom = [];

  async run(input = {}) {
    Object.assign(this, { busy: true, waiting: false, error: null, posts: this.posts + 1 });
    const subscriber = {
      onCustomEvent: ({ event }) => {
        this.custom.push(event);
        this.waiting ||= event.name === "waiting";
      },
      onRunErrorEvent: ({ event }) => void (this.error = event.message),
    };
    await this.agent.runAgent(input, subscriber).catch((error) => (this.error = error.message));
    this.busy = false;
  }

  say({ text, files = [] }) {
    const parts = files.map(({ name, type, base64 }) => ({
      type: type.startsWith("image/") ? "image" : "document",
      source: { type: "data", value: base64, mimeType: type },
      metadata: { filename: name },
    }));
    const content = files.length ? [{ type: "text", text }, ...parts] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    this.run();
  }

  answer(payload) {
    const answer = ({ id }) => ({ interruptId: id, status: "resolved", payload });
    this.run({ resume: this.agent.pendingInterrupts.map(answer) });
  }

  resume() {
    if (!this.busy && !this.agent.pendingInterrupts.length) this.run();
  }

  retry() {
    this.run();
  }

  async poll() {
    await this.run();
  }

  close() {
    this.agent.abortRun();
  }

  tamper({ from, to }) {
    this.agent.setMessages(JSON.parse(JSON.stringify(this.agent.messages).replaceAll(from, to)));
  }

  check() {}

  look() {
    const { messages, pendingInterrupts } = this.agent;
    const status = ({ id }) => {
      const result = messages.find((message) => message.toolCallId === id);
      if (result) return JSON.parse(result.content).status;
      return pendingInterrupts.some((each) => each.toolCallId === id) ? "asks" : "waiting";
    };
    const lines = ({ role, content, toolCalls = [] }) => {
      const parts = typeof content === "string" ? [{ text: content }] : (content ?? []);
      const called = ({ function: { name, arguments: text } }) =>
        `${name} ${JSON.stringify(JSON.parse(text || "{}"))}`;
      return [
        ...parts.filter((part) => part.source).map((part) => `file: ${part.metadata.filename}`),
        ...parts.filter((part) => part.text && role !== "tool").map(({ text }) => `${role}: ${text}`),
        ...toolCalls.map((call) => `${called(call)}: ${status(call)}`),
      ];
    };
    const { busy, waiting, error, posts, custom } = this;
    const raw = JSON.stringify([messages, custom, pendingInterrupts]);
    return { lines: messages.flatMap(lines), busy, waiting, error, posts, raw };
  }
}

const openers = {
  ai6: (options) => AiSdk.open(ai6, options),
  ai7: (options) => AiSdk.open(ai7, options),
  "ag-ui": AgUi.open,
};
const tabs = [];
for await (const line of createInterface({ input: process.stdin })) {
  const { tab, command, options } = JSON.parse(line);
  try {
    const value =
      command === "open"
        ? tabs.push(await openers[options.client](options)) - 1
        : await tabs[tab][command](options);
    console.log(JSON.stringify({ value }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.stack }));
  }
}
process.exit();
