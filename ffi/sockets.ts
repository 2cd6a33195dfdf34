import { checked, libc } from "./libc.ts";
import { addressOf } from "./syscall.ts";

export const FAMILIES = { unix: 1, inet: 2, inet6: 10, netlink: 16 };
export const SOCKET_TYPES = { stream: 1, datagram: 2, seqpacket: 5 };
const SUN_PATH_OFFSET = 2;
const SUN_PATH_BYTES = 108;
const SOCK_NONBLOCK = 0x800;
const SOCK_CLOEXEC = 0x80000;
const SIOCSIFFLAGS = 0x8914;
const IFF_UP = 1;
const BACKLOG = 512;
const MSG_DONTWAIT = 0x40;
const MSG_CMSG_CLOEXEC = 0x40000000;

const tcpSocket = (): number => checked("socket", libc.socket(FAMILIES.inet, SOCKET_TYPES.stream | SOCK_CLOEXEC, 0));

/** A new network namespace has its loopback interface down. */
export function raiseLoopback(): void {
  const request = Buffer.alloc(40);
  request.write("lo");
  request.writeUInt16LE(IFF_UP, 16);
  const fd = tcpSocket();
  checked("ioctl(SIOCSIFFLAGS)", libc.ioctl(fd, SIOCSIFFLAGS, request));
  libc.close(fd);
}

export function listenOnLoopback(port: number): number {
  const address = Buffer.alloc(16);
  address.writeUInt16LE(FAMILIES.inet);
  address.writeUInt16BE(port, 2);
  address.set([127, 0, 0, 1], 4);
  const fd = tcpSocket();
  checked("bind", libc.bind(fd, address, address.length));
  checked("listen", libc.listen(fd, BACKLOG));
  return fd;
}

export function socketPair(): [number, number] {
  const ends = new Int32Array(2);
  checked("socketpair", libc.socketpair(FAMILIES.unix, SOCKET_TYPES.stream | SOCK_CLOEXEC, 0, ends));
  return [ends[0] ?? -1, ends[1] ?? -1];
}

/** Whether it was sent. It never waits. A path that starts with `@` is an abstract name. */
export function sendDatagram(unixPath: string, text: string): boolean {
  const path = Buffer.from(unixPath.replace(/^@/, "\0"));
  if (path.length > SUN_PATH_BYTES) return false;
  const address = Buffer.concat([Buffer.alloc(SUN_PATH_OFFSET), path]);
  address.writeUInt16LE(FAMILIES.unix);
  const fd = libc.socket(FAMILIES.unix, SOCKET_TYPES.datagram | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return false;
  const bytes = Buffer.from(text);
  const sent = libc.sendto(fd, bytes, bytes.length, 0, address, address.length);
  libc.close(fd);
  return sent === bytes.length;
}

const WORDS = { iovec: 7, control: 9, descriptor: 11, byte: 12 };
const SOL_SOCKET_SCM_RIGHTS = 0x1_0000_0001n;

/** A struct msghdr, followed by all that it points at: one byte of data and one descriptor. */
function descriptorMessage(fd: number): BigUint64Array {
  const message = new BigUint64Array(WORDS.byte + 1);
  const at = (word: number): bigint => addressOf(message) + BigInt(8 * word);
  message.set([0n, 0n, at(WORDS.iovec), 1n, at(WORDS.control), 24n, 0n]);
  message.set([at(WORDS.byte), 1n], WORDS.iovec);
  message.set([20n, SOL_SOCKET_SCM_RIGHTS, BigInt(fd)], WORDS.control);
  return message;
}

export function sendDescriptor(channel: number, fd: number): void {
  checked("sendmsg", libc.sendmsg(channel, descriptorMessage(fd), 0));
}

/** Undefined when none has come. It never waits. */
export function receiveDescriptor(channel: number): number | undefined {
  const message = descriptorMessage(0);
  if (libc.recvmsg(channel, message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return undefined;
  return Number(message[WORDS.descriptor]) || undefined;
}
