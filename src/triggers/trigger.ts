import type { Expression } from "../expressions/expression.ts";
import type { Template } from "../net/remote.ts";

export const SCHEME_NAMES = ["github", "slack", "stripe", "standard", "bearer"] as const;
export type SchemeName = (typeof SCHEME_NAMES)[number];

/** What any entry of `triggers` may say. */
export interface Rules {
  /** The task of its runs, done under the agent's own instruction. */
  readonly instruction?: string;
  readonly when?: Expression;
  readonly key?: Expression;
  readonly overlap?: "skip" | "queue" | "replace" | "allow";
  /** Tells it from the agent's earlier entries for the same times, resource, name or files. The first has none. */
  readonly twin?: number;
}

/** It has `intervalMs` or `cron`. A run's id is `idPrefix` and the slot's time. */
export interface Schedule extends Rules {
  readonly type: "schedule";
  readonly intervalMs?: number;
  readonly cron?: string;
  readonly timezone: string;
  readonly catchUpMs?: number;
  readonly idPrefix?: string;
}

export interface Subscription {
  /** Any server that accepts the URI, when absent. */
  readonly server?: string;
  readonly uri: string;
  /** One conversation for all of the resource's runs. */
  readonly continues: boolean;
}

export interface Resource extends Rules, Subscription {
  readonly type: "resource";
  readonly debounceMs: number;
}

export interface Webhook extends Rules {
  readonly type: "webhook";
  readonly name: string;
  readonly verify: SchemeName;
  readonly secret: Template;
}

export interface Watch extends Rules {
  readonly type: "watch";
  /** The part of the glob that has no wildcard. */
  readonly root: string;
  /** The rest of it. */
  readonly pattern: string;
  readonly settleMs: number;
  readonly encoding?: string;
}

interface Loop extends Rules {
  readonly type: "loop";
  readonly intervalMs?: number;
}

/** What starts an agent's runs in a daemon. */
export type Trigger = Loop | Schedule | Resource | Webhook | Watch;
