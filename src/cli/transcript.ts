import { ROOT_AGENT } from "../runs/run.ts";
import type { Event } from "../telemetry/event.ts";
import { printable } from "../util/terminal.ts";
import { shortened } from "../util/text.ts";

const GIST_BYTES = 100;

/** Turns one run's events into the text of a chat. */
export class Transcript {
  /** What is on the screen of the reply that is being written. */
  #streamed = "";
  #atLineStart = true;
  /** The arguments of the calls under way, by agent and call. */
  readonly #arguments = new Map<string, string>();

  /** Without `streams`, a reply is shown only when it is whole, so that a retry leaves no trace. */
  constructor(private readonly streams: boolean) {}

  textForDelta(text: string): string {
    if (!this.streams) return "";
    this.#streamed += text;
    return this.#text(text);
  }

  textFor(event: Event): string {
    const isRoot = event.agent_path === ROOT_AGENT;
    switch (event.event) {
      case "model.call.completed":
        return isRoot ? this.#reply(event.content.message.text) : "";
      case "model.call.failed":
        if (isRoot) this.#streamed = "";
        if (!this.streams || event.retry_in_ms === undefined) return "";
        return this.#note(event, `the model failed, trying again: ${shortened(event.detail, GIST_BYTES)}`);
      case "tool.call.started":
      case "approval.requested":
        if ("question" in event && event.question !== undefined) return "";
        this.#arguments.set(`${event.agent_path} ${event.call}`, shortened(JSON.stringify(event.content), GIST_BYTES));
        return "";
      case "tool.call.completed": {
        const key = `${event.agent_path} ${event.call}`;
        const call = [shortened(event.tool), this.#arguments.get(key)].filter(Boolean).join(" ");
        this.#arguments.delete(key);
        return this.#note(
          event,
          `${call} ${event.is_error ? "failed:" : "→"} ${shortened(event.content.text, GIST_BYTES)}`,
        );
      }
      case "run.completed":
        return event.status === "completed"
          ? ""
          : this.#note(event, `${event.status}: ${shortened(event.detail ?? "")}`);
      case "run.suspended":
        return this.#endLine();
      default:
        return "";
    }
  }

  /** The recorded reply counts, not the pieces that were streamed. */
  #reply(text: string): string {
    const streamed = this.#streamed;
    this.#streamed = "";
    const rest = text.startsWith(streamed)
      ? this.#text(text.slice(streamed.length))
      : this.#endLine() + this.#text(text);
    return rest + this.#endLine();
  }

  #note({ agent_path = ROOT_AGENT }: Event, text: string): string {
    const agent = agent_path === ROOT_AGENT ? "" : `[${agent_path}] `;
    return `${this.#endLine()}  · ${agent}${printable(text)}\n`;
  }

  #text(text: string): string {
    if (text !== "") this.#atLineStart = text.endsWith("\n");
    return text;
  }

  #endLine(): string {
    return this.#atLineStart ? "" : this.#text("\n");
  }
}
