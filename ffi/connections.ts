import { limitsOf } from "./exec.ts";
import { libc } from "./libc.ts";

const STDIN = 0;
const IPPROTO_TCP = 6;
const TCP_INFO = 11;
const TCP_ESTABLISHED = 1;
/** The offset of `tcpi_data_segs_out` in `struct tcp_info`. */
const SEGMENTS_SENT_AT = 156;
const SHUT_RDWR = 2;

export function descriptorLimit(): number {
  return Number(limitsOf("RLIMIT_NOFILE")[0]);
}

/** Every descriptor below it is in use. Infinity when none is left. */
export function lowestFreeDescriptor(): number {
  const fd = libc.dup(STDIN);
  if (fd < 0) return Number.POSITIVE_INFINITY;
  libc.close(fd);
  return fd;
}

/** Ends each TCP connection to `port` on which nothing has been sent, unless its peer's port is spared. */
export function endUnanswered(port: number, isSpared: (peerPort: number) => boolean): void {
  const info = Buffer.alloc(SEGMENTS_SENT_AT + 4);
  const address = Buffer.alloc(28);
  const sizeOf = ({ length }: Buffer): Uint32Array => Uint32Array.of(length);
  const portOf = (fd: number, call: "getsockname" | "getpeername"): number =>
    libc[call](fd, address, sizeOf(address)) === 0 ? address.readUInt16BE(2) : 0;
  for (let fd = descriptorLimit() - 1; fd >= 0; fd--) {
    if (libc.getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, sizeOf(info)) !== 0) continue;
    const isUnanswered = info[0] === TCP_ESTABLISHED && info.readUInt32LE(SEGMENTS_SENT_AT) === 0;
    // The runtime owns the descriptor, and closes it when it sees the end.
    if (isUnanswered && portOf(fd, "getsockname") === port && !isSpared(portOf(fd, "getpeername"))) {
      libc.shutdown(fd, SHUT_RDWR);
    }
  }
}
