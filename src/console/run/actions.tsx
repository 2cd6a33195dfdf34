import { canRetry } from "../../runs/run.ts";
import { hasEnded, path, type Run, send } from "../api.ts";
import { useAction, useViewer } from "../hooks.ts";
import { ConfirmButton } from "../parts/controls.tsx";
import { Problem } from "../parts/states.tsx";

export function RunActions({ run }: { run: Run }) {
  const action = useAction();
  const act = (verb: string) => action.run(() => send("POST", path`runs/${run.run_id}/${verb}`));
  if (!useViewer().mayChange) return null;
  return (
    <>
      {!hasEnded(run) && <ConfirmButton label="Cancel run" confirm="Yes, cancel it" onConfirm={() => act("cancel")} />}
      {canRetry(run) && (
        <button type="button" aria-disabled={action.isBusy} onClick={() => act("retry")}>
          Retry
        </button>
      )}
      <Problem error={action.error} />
    </>
  );
}
