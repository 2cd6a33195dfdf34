import type { App } from "../runs/app.ts";
import type { Role } from "../runs/run.ts";
import { Fault, type FaultKind, messageOf } from "../util/fault.ts";

export const STATUS_BY_CODE = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  method_not_allowed: 405,
  timeout: 408,
  conflict: 409,
  too_large: 413,
  rate_limited: 429,
  internal: 500,
  full: 503,
  draining: 503,
  unavailable: 503,
} as const;

type Code = keyof typeof STATUS_BY_CODE;

const CODE_BY_FAULT: Partial<Record<FaultKind, Code>> = {
  invalid: "invalid",
  not_found: "not_found",
  conflict: "conflict",
  full: "full",
  draining: "draining",
};

/** A request that is not served, and what its caller is told. */
export class HttpError extends Error {
  constructor(
    readonly code: Code,
    message: string,
    private readonly extraHeaders: Readonly<Record<string, string>> = {},
  ) {
    super(message);
  }

  get status(): number {
    return STATUS_BY_CODE[this.code];
  }

  get headers(): Record<string, string> {
    return { ...([429, 503].includes(this.status) && { "retry-after": "1" }), ...this.extraHeaders };
  }

  /** `type` and `param` make it an error of OpenAI's API too. */
  get body() {
    const { code, message, status } = this;
    return { error: { code, message, type: status < 500 ? "invalid_request_error" : "server_error", param: null } };
  }

  toResponse(): Response {
    return Response.json(this.body, { status: this.status, headers: this.headers });
  }
}

/** What a caller may know of any thrown error. The process's own troubles go to its log instead. */
export function httpErrorOf(error: unknown, { bus }: Pick<App, "bus">): HttpError {
  if (error instanceof HttpError) return error;
  const code = error instanceof Fault && CODE_BY_FAULT[error.kind];
  if (code) return new HttpError(code, messageOf(error));
  bus.emit("error", "serve.failed", { detail: messageOf(error) });
  return error instanceof Fault
    ? new HttpError("unavailable", "agentd cannot do this now; try again")
    : new HttpError("internal", "agentd failed; its log has the cause");
}

export function requireRole({ role }: { readonly role: Role }, roles: readonly Role[]): void {
  if (roles.includes(role)) return;
  const hint = roles.includes("caller") ? "" : "; see --operator-bearer and callers";
  throw new HttpError("forbidden", `this is for the role ${roles.join(" or ")}, and yours is ${role}${hint}`);
}
