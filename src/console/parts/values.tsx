import { useState } from "preact/hooks";
import { isJsonObject } from "../../util/json.ts";
import { visible } from "../../util/terminal.ts";
import type { Approval, Run } from "../api.ts";
import { count, fromNow, fullTime } from "../format.ts";

const LONG_TEXT = 4000;

const TONES: Partial<Record<string, string>> = {
  completed: "good",
  approved: "good",
  active: "good",
  running: "busy",
  suspended: "warn",
  pending: "warn",
  queued: "plain",
  paused: "plain",
  cancelled: "plain",
  expired: "plain",
};

export function Status({ status }: { status: Run["status"] | Approval["status"] | "active" | "paused" }) {
  return <span class={`status ${TONES[status] ?? "bad"}`}>{status.replaceAll("_", " ")}</span>;
}

export function Time({ iso }: { iso: string }) {
  return (
    <time dateTime={iso} title={fullTime(iso)}>
      {fromNow(iso)}
    </time>
  );
}

/** A long text is cut until it is asked for, since laying out megabytes would stall the page. */
export function Text({ text, isCode }: { text: string; isCode?: boolean }) {
  const [isWhole, setWhole] = useState(false);
  const isCut = !isWhole && text.length > LONG_TEXT;
  return (
    <div class={isCode ? "text code" : "text"}>
      {isCut ? `${text.slice(0, LONG_TEXT)}… ` : text}
      {isCut && (
        <button type="button" class="quiet" onClick={() => setWhole(true)}>
          Show all {count(text.length)} characters
        </button>
      )}
    </div>
  );
}

function Value({ value }: { value: unknown }) {
  // Quotes tell the string "5" from the number.
  const isProse = typeof value === "string" && !/^(?:(?:true|false|null|[-\d.e]*)$|[[{"])/.test(value.trim());
  const text = isProse ? value : JSON.stringify(value, null, 2);
  return <div class={isProse ? "text" : "text code"}>{visible(text)}</div>;
}

/** A call's arguments, whole, with nothing hidden. */
export function Arguments({ value }: { value: unknown }) {
  if (value === null || value === undefined) return null;
  if (!isJsonObject(value)) {
    return (
      <div class="inset">
        <Value value={value} />
      </div>
    );
  }
  const entries = Object.entries(value);
  if (entries.length === 0) return <p class="inset muted">No arguments</p>;
  return (
    <dl class="inset arguments">
      {entries.map(([name, item]) => (
        <div key={name}>
          <dt>{visible(name)}</dt>
          <dd>
            <Value value={item} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
