import { LANDLOCK_SINCE } from "../../../ffi/landlock.ts";
import { CLONE_NEWUSER } from "../../../ffi/namespaces.ts";
import type { Rule } from "../../../ffi/seccomp.ts";
import { FAMILIES, SOCKET_TYPES } from "../../../ffi/sockets.ts";
import type { SystemCall } from "../../../ffi/syscall.ts";
import type { Sandbox } from "../command.ts";
import type { Kernel } from "./probe.ts";

const SOCKET_TYPE_BITS = 0xf;
const PROTOCOLS = { default: 0, icmp: 1, tcp: 6, udp: 17, icmp6: 58 };
const NETLINK_ROUTE = 0;
const MSG_FASTOPEN = 0x20000000;
const O_TRUNC = 0x200;
const O_ACCMODE = 3;

const refuse = (verdict: Rule[1], ...calls: SystemCall[]): Rule[] => calls.map((call) => [call, verdict]);

const ALWAYS: readonly Rule[] = [
  // io_uring makes calls that no filter sees, and clone3 keeps its flags where a filter cannot read them.
  ...refuse("ENOSYS", "io_uring_setup", "io_uring_enter", "io_uring_register", "clone3"),
  ["clone", "EPERM", [0, CLONE_NEWUSER, CLONE_NEWUSER]],
  ["unshare", "EPERM", [0, CLONE_NEWUSER, CLONE_NEWUSER]],
  ...refuse("EPERM", "setns", "keyctl", "add_key", "request_key", "bpf", "perf_event_open", "userfaultfd", "syslog"),
];

/** Without namespaces, these would reach other processes of the same user. */
const SHARED_WITH_HOST: readonly Rule[] = [
  ...refuse("EPERM", "shmget", "shmat", "shmctl", "semget", "semop", "semctl", "semtimedop"),
  ...refuse("EPERM", "msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
  // A pid of 0 means the caller.
  ...(["prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"] as const).flatMap(
    (call): Rule[] => [
      [call, "allow", [0, 0]],
      [call, "EPERM"],
    ],
  ),
  ["setpriority", "allow", [0, 0], [1, 0]],
  ["ioprio_set", "allow", [0, 1], [1, 0]],
  ...refuse("EPERM", "setpriority", "ioprio_set"),
];

/** The ways to empty a file without opening it for writing, which early Landlock does not see. */
const TRUNCATION: readonly Rule[] = [
  ["truncate", "EACCES"],
  ["openat2", "ENOSYS"],
  ...[O_TRUNC, O_TRUNC | O_ACCMODE].flatMap((flags): Rule[] => [
    ["open", "EACCES", [1, flags, O_TRUNC | O_ACCMODE]],
    ["openat", "EACCES", [2, flags, O_TRUNC | O_ACCMODE]],
  ]),
];

const INTERNET: readonly Rule[] = [
  // By protocol, since Landlock's rules on TCP ports do not cover MPTCP or SMC, which fall back to TCP.
  ...[FAMILIES.inet, FAMILIES.inet6].flatMap((family) =>
    Object.values(PROTOCOLS).map((protocol): Rule => ["socket", "allow", [0, family], [2, protocol]]),
  ),
  ["socket", "allow", [0, FAMILIES.netlink], [2, NETLINK_ROUTE]],
  // TCP Fast Open connects without connect(2).
  ["sendto", "EACCES", [3, MSG_FASTOPEN, MSG_FASTOPEN]],
  ["sendmsg", "EACCES", [2, MSG_FASTOPEN, MSG_FASTOPEN]],
  ["sendmmsg", "EACCES", [3, MSG_FASTOPEN, MSG_FASTOPEN]],
];

const UNIX_SOCKETS: readonly Rule[] = [
  ["socket", "allow", [0, FAMILIES.unix]],
  ["socketpair", "allow", [0, FAMILIES.unix]],
];

/** One of a pair of datagram sockets could still send to any path. */
const CONNECTED_PAIRS = [SOCKET_TYPES.stream, SOCKET_TYPES.seqpacket].map(
  (type): Rule => ["socketpair", "allow", [0, FAMILIES.unix], [1, type, SOCKET_TYPE_BITS]],
);

/** The seccomp rules that close what Landlock and the namespaces leave open on this kernel. */
export function filterRules({ landlock, namespaces }: Kernel, network: Sandbox["network"]): Rule[] {
  return [
    ...ALWAYS,
    ...(namespaces ? [] : SHARED_WITH_HOST),
    ...(namespaces || landlock >= LANDLOCK_SINCE.truncate ? [] : TRUNCATION),
    ...(namespaces || network === "all" ? INTERNET : []),
    ...(landlock >= LANDLOCK_SINCE.unixSockets ? UNIX_SOCKETS : CONNECTED_PAIRS),
    ...refuse("EACCES", "socket", "socketpair"),
  ];
}
