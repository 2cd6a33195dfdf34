import type { Clock } from "../util/clock.ts";
import { setAsNewest } from "../util/recent.ts";

// The least that RFC 6265 asks a client to hold for one site.
const MAX_COOKIES = 50;
const MAX_COOKIE_BYTES = 4096;
const PAIR = /^([\x21-\x3c\x3e-\x7e]+)\s*=\s*([\x20-\x7e]*)$/;

function expiryOf(attributes: readonly string[], now: number): number {
  const attribute = (name: string): string | undefined =>
    attributes.findLast((text) => text.toLowerCase().startsWith(`${name}=`))?.slice(name.length + 1);
  const byAge = now + 1000 * Number.parseInt(attribute("max-age") ?? "", 10);
  return [byAge, Date.parse(attribute("expires") ?? "")].find((time) => !Number.isNaN(time)) ?? Infinity;
}

/** One origin's cookies, by which a load balancer keeps a session on one server. `Domain` and `Path` are not read. */
export class CookieJar {
  readonly #cookies = new Map<string, { readonly pair: string; readonly expiresAt: number }>();

  constructor(private readonly clock: Clock) {}

  keep(headers: Headers): void {
    for (const line of headers.getSetCookie()) {
      const [first = "", ...attributes] = line.split(";").map((part) => part.trim());
      const [, name, value] = (first.length <= MAX_COOKIE_BYTES && PAIR.exec(first)) || [];
      if (!name) continue;
      const expiresAt = expiryOf(attributes, this.clock.now());
      setAsNewest(this.#cookies, name, { pair: `${name}=${value}`, expiresAt }, MAX_COOKIES);
    }
  }

  /** Adds to a `cookie` header that is already there. */
  addTo(headers: Readonly<Record<string, string>>): Readonly<Record<string, string>> {
    const live = [...this.#cookies.values()].filter(({ expiresAt }) => expiresAt > this.clock.now());
    if (live.length === 0) return headers;
    return { ...headers, cookie: [headers.cookie, ...live.map(({ pair }) => pair)].filter(Boolean).join("; ") };
  }
}
