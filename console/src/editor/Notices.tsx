import { Alert, Button, Code, Group, Text } from "@mantine/core";
import { CircleAlert, GitMerge, History } from "lucide-react";

import { api, errorAt, messageOf, type Schemas } from "../api/client";
import { t } from "../i18n";
import { useSession } from "../shell/session";
import { useEditing } from "./draft";
import { confirmDiscard } from "./SaveButtons";
import type { UnsavedDraft } from "./unsaved";

const CHANGES_NAMED = 12;

function Conflict({ task, onDiscard }: { task: Schemas["Task"]; onDiscard: () => void }) {
  const { draft, set } = useEditing();
  const path = { workspace: useSession().workspace, id: task.id, number: task.version };
  const theirs = api.useQuery("get", "/workspaces/{workspace}/tasks/{id}/versions/{number}/changes", {
    params: { path, query: { against: draft.version } },
  });
  const paths = theirs.data?.changes.map((change) => change.path) ?? [];
  return (
    <Alert
      color="orange"
      icon={<GitMerge size={18} />}
      title={t("Version {{version}} was saved while you were editing", { version: task.version })}
    >
      <Text size="sm">
        {t(
          "Your changes are still here. If you keep them, your next save replaces each part that you edited, such as the whole definition. The other version stays in the task's history.",
        )}
      </Text>
      {paths.length > 0 && (
        <Group gap={6} mt="xs">
          <Text size="sm">{t("That version changed:")}</Text>
          {paths.slice(0, CHANGES_NAMED).map((changed) => (
            <Code key={changed}>{changed}</Code>
          ))}
          {paths.length > CHANGES_NAMED && "…"}
        </Group>
      )}
      <Group gap="xs" mt="sm">
        <Button variant="default" size="xs" onClick={() => set(["version"], task.version)}>
          {t("Keep my changes")}
        </Button>
        <Button variant="default" size="xs" onClick={() => confirmDiscard(onDiscard)}>
          {t("Take that version")}
        </Button>
      </Group>
    </Alert>
  );
}

/** What must be known before going on, in any view. */
export function Notices({ unsaved: { discard, returnToEarlier, forgetEarlier } }: { unsaved: UnsavedDraft }) {
  const { draft, task, error } = useEditing();
  return (
    <>
      {task && task.version !== draft.version && <Conflict task={task} onDiscard={discard} />}
      {!!error && !errorAt(error, "version") && (
        <Alert
          color="red"
          icon={<CircleAlert size={18} />}
          title={t("The task was not saved")}
          style={{ overflowWrap: "anywhere" }}
        >
          {messageOf(error)}
        </Alert>
      )}
      {returnToEarlier && (
        <Alert
          color="gray"
          icon={<History size={18} />}
          withCloseButton
          closeButtonLabel={t("Forget the earlier draft")}
          onClose={forgetEarlier}
        >
          <Group gap="sm">
            {t("You have another draft that is not saved.")}
            <Button variant="default" size="compact-xs" onClick={returnToEarlier}>
              {t("Return to that one")}
            </Button>
          </Group>
        </Alert>
      )}
    </>
  );
}
