import { Button, Card, Code, Group, Text } from "@mantine/core";
import { CircleCheck, RefreshCw } from "lucide-react";

import { api, PROBE, type Schemas } from "../api/client";
import { t } from "../i18n";
import { Empty } from "../ui/Empty";
import { notifyDone } from "../ui/feedback";
import { Ago } from "../ui/format";
import { ItemTable, type Column } from "../ui/List";
import { Loaded } from "../ui/Loaded";
import { usePath, type Task } from "./task";

const MOST_SHOWN = 200;
const REFRESH_MS = 5000;

const COLUMNS: Column<Schemas["BadRow"]>[] = [
  { title: t("Table"), cell: ({ table }) => table },
  { title: t("Key"), cell: ({ key }) => <Code>{key}</Code> },
  { title: t("Came as"), cell: ({ op }) => op },
  { title: t("Column"), cell: ({ column }) => column },
  { title: t("Why it is bad"), cell: ({ reason }) => reason },
  {
    title: t("The whole row"),
    width: "30%",
    cell: ({ row }) => (
      <Text size="xs" ff="monospace" lineClamp={3} title={row} style={{ overflowWrap: "anywhere" }}>
        {row}
      </Text>
    ),
  },
  { title: t("Time"), cell: ({ time }) => <Ago time={time} /> },
];

function Diverted({ task, rows }: { task: Task; rows: Schemas["BadRow"][] }) {
  const params = { path: usePath(task) };
  const retry = api.useMutation("post", "/workspaces/{workspace}/tasks/{id}/resync", {
    onSuccess: () => notifyDone(t("The task has been asked to read them again.")),
  });
  return (
    <Card padding={0}>
      <Group p="md" pb="xs" justify="space-between">
        <Text size="sm" c="dimmed">
          {t("These were left out of the target. Fix the source or the rule, then read them again.")}{" "}
          {rows.length === MOST_SHOWN && t("Only the first {{most}} are shown.", { most: MOST_SHOWN })}
        </Text>
        <Button
          variant="default"
          leftSection={<RefreshCw size={15} />}
          loading={retry.isPending}
          onClick={() => retry.mutate({ params, body: { rejects: true } })}
        >
          {t("Read them again")}
        </Button>
      </Group>
      <ItemTable label={t("Bad rows")} items={rows} columns={COLUMNS} keyOf={(_, index) => index} />
    </Card>
  );
}

export function BadRows({ task }: { task: Task }) {
  const params = { path: usePath(task), query: { limit: MOST_SHOWN } };
  const options = { ...PROBE, staleTime: 0, refetchInterval: task.state === "running" && REFRESH_MS };
  const query = api.useQuery("get", "/workspaces/{workspace}/tasks/{id}/bad-rows", { params }, options);
  return (
    <Loaded query={query}>
      {({ rows }) =>
        rows.length > 0 ? (
          <Diverted task={task} rows={rows} />
        ) : (
          <Card>
            <Empty
              icon={CircleCheck}
              title={t("No diverted rows")}
              text={t(
                "A bad row has a value that its column cannot hold. If the task diverts those, they are kept here.",
              )}
            />
          </Card>
        )
      }
    </Loaded>
  );
}
