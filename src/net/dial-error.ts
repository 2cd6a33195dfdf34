export type DialFailure =
  /** Nothing listens there, or the name does not resolve. No request was sent. */
  | "unreachable"
  | "tls"
  | "proxy"
  /** The connection broke, or what came back was not HTTP. */
  | "broken"
  | "too_large"
  /** Stopped here before it was sent: by the egress guard, the plain HTTP rule or a bad header. */
  | "blocked"
  /** A credential could not be read or obtained. */
  | "credentials"
  /** An issuer refused the client, so asking again at once would not help. */
  | "denied";

/** Its message names an origin at most, since a path, a query or userinfo can be a secret. */
export class DialError extends Error {
  constructor(
    readonly reason: DialFailure,
    message: string,
  ) {
    super(message);
  }
}
