import { checked, libc, POLLIN } from "./libc.ts";
import { ARCHITECTURE, type Architecture, addressOf, numberOf, type SystemCall, syscall } from "./syscall.ts";

const ERRNO = 0x50000;
export const VERDICTS = {
  allow: 0x7fff0000,
  /** The call waits for `answerCalls`. */
  ask: 0x7fc00000,
  kill: 0x80000000,
  EPERM: ERRNO | 1,
  EACCES: ERRNO | 13,
  ENOSYS: ERRNO | 38,
};

/** The low 32 bits of an argument, less those outside `mask`, equal `value`. */
type Condition = readonly [argument: number, value: number, mask?: number];
export type Rule = readonly [call: SystemCall, verdict: keyof typeof VERDICTS, ...conditions: Condition[]];

export const AUDIT_ARCH = { x64: 0xc000003e, arm64: 0xc00000b7 } satisfies Record<Architecture, number>;
/** x86-64 has a second numbering of its calls from here on. */
const X32_CALLS = 0x40000000;
const OFFSETS = { number: 0, architecture: 4, arguments: 16 };
const OPCODES = { load: 0x20, and: 0x54, ifEqual: 0x15, ifAtLeast: 0x35, return: 0x06 };

type Instruction = readonly [opcode: keyof typeof OPCODES, operand: number, skipIfTrue?: number, skipIfFalse?: number];

function compileRule(number: number, [, verdict, ...conditions]: Rule): Instruction[] {
  let steps: Instruction[] = [["return", VERDICTS[verdict]]];
  for (const [argument, value, mask = -1] of conditions) {
    steps = [["load", OFFSETS.arguments + 8 * argument], ["and", mask], ["ifEqual", value, 0, steps.length], ...steps];
  }
  return [["load", OFFSETS.number], ["ifEqual", number, 0, steps.length], ...steps];
}

/** Classic BPF. The first rule that fits decides, and a call that fits none is allowed. */
export function compileFilter(rules: readonly Rule[], architecture = ARCHITECTURE): Uint32Array {
  const instructions: Instruction[] = [
    // A 32-bit program's calls have other numbers, which no rule would fit.
    ["load", OFFSETS.architecture],
    ["ifEqual", AUDIT_ARCH[architecture], 1, 0],
    ["return", VERDICTS.kill],
    ["load", OFFSETS.number],
    ["ifAtLeast", X32_CALLS, 0, 1],
    ["return", VERDICTS.ENOSYS],
    ...rules.flatMap((rule) => {
      const number = numberOf(rule[0], architecture);
      return number === undefined ? [] : compileRule(number, rule);
    }),
    ["return", VERDICTS.allow],
  ];
  return new Uint32Array(
    instructions.flatMap(([opcode, operand, yes = 0, no = 0]) => [OPCODES[opcode] | (yes << 16) | (no << 24), operand]),
  );
}

const PR_SET_NO_NEW_PRIVS = 38;
const SET_MODE_FILTER = 1;
export const NEW_LISTENER = 8;

/** Landlock and seccomp both need this first. It also makes setuid programs run as their caller. */
export function forbidNewPrivileges(): void {
  checked("prctl(PR_SET_NO_NEW_PRIVS)", libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

/** Binds this thread, and all that it starts, for good. If a rule asks, it returns the descriptor to answer on. */
export function installFilter(rules: readonly Rule[]): number {
  const filter = compileFilter(rules);
  const length = filter.length / 2;
  // A struct sock_fprog, then the instructions that it points at.
  const program = new BigUint64Array(2 + length);
  program.set([BigInt(length), addressOf(program) + 16n]);
  program.set(new BigUint64Array(filter.buffer), 2);
  return syscall(
    "seccomp",
    SET_MODE_FILTER,
    rules.some(([, verdict]) => verdict === "ask") ? NEW_LISTENER : 0,
    program,
  );
}

const NOTIF_RECV = 0xc0502100;
const NOTIF_SEND = 0xc0182101;
const CONTINUE = 1;
const FIRST_ARGUMENT_INDEX = 8;

/** Blocks until process `untilPid` exits. `decide` gets a call's first argument, and gives an errno, or 0 to allow it. */
export function answerCalls(listener: number, untilPid: number, decide: (firstArgument: number) => number): void {
  const exit = syscall("pidfd_open", untilPid, 0);
  for (;;) {
    const polled = new Int32Array([listener, POLLIN, exit, POLLIN]);
    if (libc.poll(polled, 2, -1) < 0) continue;
    if (polled[3] !== POLLIN) return;
    const call = new Int32Array(20);
    // Either ioctl fails when the caller was interrupted meanwhile, and there is then nobody to answer.
    if (libc.ioctl(listener, NOTIF_RECV, call) < 0) continue;
    const errno = decide(call[FIRST_ARGUMENT_INDEX] ?? -1);
    libc.ioctl(listener, NOTIF_SEND, new Int32Array([...call.subarray(0, 2), 0, 0, -errno, errno ? 0 : CONTINUE]));
  }
}
