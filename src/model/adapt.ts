import { BYTES_PER_TOKEN } from "../util/text.ts";
import type { Conversation } from "./conversation.ts";
import { isAboutMedia, type MediaLimits } from "./media-limits.ts";
import type { Model, ModelFailure, Prompt } from "./model.ts";
import { TOO_MANY_BYTES } from "./patterns.ts";
import type { Failure } from "./protocol.ts";
import type { ContextWindow } from "./window.ts";

/** One model as an agent has come to know it. */
export interface KnownModel {
  readonly model: Model;
  readonly window: ContextWindow;
  readonly media: MediaLimits;
  /** It has not refused to enforce the output schema. */
  takesSchema: boolean;
}

/** The failures of the current step. */
export type FailureCounts = { overflows: number; markups: number };

// Each one takes at least a tenth off the window, and usually half off the prompt.
const MAX_OVERFLOWS = 5;
const MAX_MARKUPS = 2;
const ABOUT_SCHEMA = /schema|grammar|response_format/i;

/** Changes the conversation, or what is known of the model, to suit a failure. Gives the failure to report. */
export function adapt(
  { error = "", ...failure }: ModelFailure,
  prompt: Prompt,
  { known, conversation, counts }: { known: KnownModel; conversation: Conversation; counts: FailureCounts },
): Failure {
  const { kind } = failure;
  const adapted: Failure = { ...failure, kind: "adapted" };
  const rejected: Failure = { ...failure, kind: "rejected" };
  const inputRefused = (): Failure | undefined => {
    const types = new Set(conversation.media("inputs").map(({ mediaType }) => mediaType));
    const detail = `the model cannot take the task's input (${[...types].join(", ")}): ${failure.detail}`;
    return types.size > 0 ? { ...rejected, detail } : undefined;
  };

  switch (kind) {
    case "stale_state":
      return conversation.forgetState() ? adapted : rejected;
    case "empty":
      conversation.askAgain(kind);
      return { ...failure, kind: "bad_stream" };
    case "markup":
      conversation.askAgain(kind);
      return counts.markups++ < MAX_MARKUPS ? adapted : rejected;
    case "context_overflow": {
      // A request that is mostly media and too large in bytes says nothing of the window.
      const ofMedia =
        TOO_MANY_BYTES.test(failure.detail) && conversation.mediaBytes > prompt.estimatedTokens * BYTES_PER_TOKEN;
      if (ofMedia) return known.media.shrink() ? adapted : (inputRefused() ?? rejected);
      return counts.overflows++ < MAX_OVERFLOWS && known.window.shrink() ? adapted : { ...failure, kind };
    }
  }
  if (prompt.outputSchema && (kind === "rejected" || ABOUT_SCHEMA.test(error))) {
    known.takesSchema = false;
    return adapted;
  }
  if (conversation.mediaBytes > 0 && isAboutMedia(error)) {
    return known.media.learn(error) ? adapted : (inputRefused() ?? { ...failure, kind });
  }
  return { ...failure, kind };
}
