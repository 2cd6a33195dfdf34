import type { Json } from "../../util/json.ts";
import type { ToolCall } from "../message.ts";
import type { Completion } from "../model.ts";
import { NO_TOKENS } from "../usage.ts";
import { meaningOf } from "./finish-reasons.ts";

/** A reply as far as it has been read. */
export class Draft {
  text = "";
  calls: ToolCall[] = [];
  opaque?: Json;
  finish?: Completion["finish"];
  usage = NO_TOKENS;
  tiers: Completion["tiers"];
  /** What the endpoint sent in place of the rest of the reply. */
  error?: unknown;
  /** The stream's last event has come. */
  ended = false;
  /** Characters of content of any kind. Growth counts as progress. */
  size = 0;
  /** The model is writing something that the endpoint holds back, so a keep-alive counts as progress too. */
  withheld = false;

  constructor(private readonly onText: (text: string) => void) {}

  addText(piece: unknown): void {
    this.showText(this.counted(piece));
  }

  /** For text that has been counted already. */
  showText(text: string): void {
    if (text === "") return;
    this.text += text;
    this.onText(text);
  }

  /** Adds a piece to `size`, and gives it as text. */
  counted(piece: unknown): string {
    const text = textOf(piece);
    this.size += text.length;
    return text;
  }

  /** Takes the endpoint's finish reason, if it is one. A later reason cannot make a success of a reply that was cut. */
  finishWith(reason: unknown): void {
    const meaning = reason ? meaningOf(String(reason)) : "unfinished";
    if (!meaning) this.error = `the reply finished with ${JSON.stringify(reason)}`;
    else if (meaning !== "unfinished" && (this.finish ?? "stop") === "stop") this.finish = meaning;
  }

  /** Takes the fields in which the endpoint names the tiers that it bills. */
  billedAt(...tiers: unknown[]): void {
    const named = tiers.map(textOf).filter(Boolean);
    if (named.length > 0) this.tiers = named;
  }

  /** Gives the call an id of its own if it came with none, or with another's. */
  addCall(id: string, name: string, written: string): void {
    let unique = id || `call_${this.calls.length}`;
    while (this.calls.some((call) => call.id === unique)) unique += `_${this.calls.length}`;
    this.calls.push({ id: unique, name, arguments: written.trim() === "" ? "{}" : written });
  }
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function countOf(value: unknown): number {
  return typeof value === "number" && Number.isFinite(value) && value > 0 ? Math.ceil(value) : 0;
}

/** Arguments should be JSON text, but some servers send the value itself. */
export function argumentsText(value: unknown): string {
  return typeof value === "string" || value === undefined || value === null ? textOf(value) : JSON.stringify(value);
}

/** A vendor's type as an endpoint may really send it: anything can be missing or null. */
export type Loose<T> = T extends readonly (infer Item)[]
  ? readonly Loose<Item>[]
  : T extends object
    ? { readonly [Key in keyof T]: Key extends "type" ? T[Key] : Loose<T[Key]> | null | undefined }
    : T;
