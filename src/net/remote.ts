/** Text whose file parts are read at each use, so that a rotated file takes effect. */
export type Template = readonly (string | { readonly file: string })[];

export interface OAuthClient {
  /** Discovered from the resource when absent. */
  readonly tokenUrl?: string;
  readonly clientId: string;
  readonly scope?: string;
  readonly audience?: string;
  readonly clientSecret?: Template;
  /** A JWT that another issuer made, such as a projected service account token. */
  readonly clientAssertion?: Template;
}

export interface Credentials {
  /** Finished headers, with lower-case names. A bearer token is one of them. */
  readonly headers: Readonly<Record<string, Template>>;
  readonly oauth?: OAuthClient;
  readonly awsSigV4?: { readonly region: string; readonly service: string };
  readonly aauth?: { readonly key: Template; readonly agentToken?: Template; readonly personServer?: string };
  readonly tls?: { readonly certFile: string; readonly keyFile: string };
}

/** Something that the operator configured, and so trusts. */
export interface Remote {
  readonly url: string;
  readonly credentials: Credentials;
}

/** Everything that a dial needs. Plain data, so that it can travel to an agent process in a grant. */
export interface Route {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly proxy?: string;
  /** PEM text. `ca` adds to the built-in roots. */
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string };
}

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
export const MAX_BODY_BYTES = 8 * 1024 * 1024;
