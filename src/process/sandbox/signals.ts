import { groupOf } from "../../../ffi/exec.ts";
import { LANDLOCK_SINCE } from "../../../ffi/landlock.ts";
import { NEW_LISTENER, type Rule } from "../../../ffi/seccomp.ts";
import type { Kernel } from "./probe.ts";
import { descendantsOf, parentOf } from "./usage.ts";

const EPERM = 1;
const ESRCH = 3;
const F_SETOWN = 8;
const F_SETOWN_EX = 15;
const FIOSETOWN = 0x8901;
const SIOCSPGRP = 0x8902;

/** Neither Landlock nor a PID namespace keeps signals in, so a process outside has to approve each one. */
export function needsSignalCheck({ landlock, namespaces }: Kernel): boolean {
  return !namespaces && landlock < LANDLOCK_SINCE.signals;
}

/** The filter binds the `checker` too, which could not answer for its own signal. */
export function signalRules(checker: number): Rule[] {
  return [
    ["kill", "allow", [0, checker]],
    ["tgkill", "allow", [0, checker]],
    ...(["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"] as const).map(
      (call): Rule => [call, "ask"],
    ),
    // Were the checker killed, a program could answer for itself through a listener of its own.
    ["seccomp", "EPERM", [1, NEW_LISTENER, NEW_LISTENER]],
    ["pidfd_send_signal", "ENOSYS"],
    // These have the kernel signal a process when a descriptor is ready.
    ...[F_SETOWN, F_SETOWN_EX].map((command): Rule => ["fcntl", "EPERM", [1, command]]),
    ...[FIOSETOWN, SIOCSPGRP].map((command): Rule => ["ioctl", "EPERM", [1, command]]),
  ];
}

/** The errno for a signal to `target`, as kill(2) reads that, or 0 if it stays under the keeper. */
export function checkSignal(target: number, keeper: number): number {
  if (target === -1) return EPERM;
  // The sandbox began a session, so a group with one member inside has none outside.
  if (target === 0) return 0;
  if (target < 0) return descendantsOf(keeper).some(({ pid }) => groupOf(pid) === -target) ? 0 : ESRCH;
  let ancestor = parentOf(target);
  if (ancestor === undefined) return ESRCH;
  while (ancestor && ancestor !== keeper) ancestor = parentOf(ancestor);
  return ancestor ? 0 : EPERM;
}
