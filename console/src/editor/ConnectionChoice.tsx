import { Badge, Button, Group, MultiSelect, Select, Stack, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { Database, Plus } from "lucide-react";

import { api, errorAt, OWN_ERROR, type Schemas } from "../api/client";
import { ConnectionDrawer } from "../endpoints/ConnectionDrawer";
import { DriverIcon } from "../endpoints/drivers";
import { useConnections } from "../endpoints/queries";
import { t } from "../i18n";
import { useSession } from "../shell/session";
import { Empty } from "../ui/Empty";
import { confirm } from "../ui/feedback";
import { Findings } from "../ui/Findings";
import { FormError } from "../ui/FormError";
import { useDrivers } from "../ui/OptionField";
import { Section } from "../ui/Page";
import { useEditing } from "./draft";
import { useProblem } from "./fields";
import { useEnds, useWords } from "./queries";
import { valueAt } from "./tree";

type Connection = Schemas["Connection"];

const SOLE_LABEL = "default";
const LABEL_LENGTH = 40;

/** The `sources` for these connections. Rows are marked with labels, so a connection keeps the one that it was saved with. */
export function withConnections(chosen: Connection[], saved: Schemas["Sources"] = {}) {
  const sources = new Map(Object.entries(saved).filter(([, id]) => chosen.some((connection) => connection.id === id)));
  for (const { id, name } of chosen) {
    if ([...sources.values()].includes(id!)) continue;
    const plain = name.replace(/[^\w-]+/g, "_").slice(0, LABEL_LENGTH);
    const isUsable = /[a-z\d]/i.test(plain) && !sources.has(plain) && !Object.hasOwn(saved, plain);
    sources.set(chosen.length === 1 ? SOLE_LABEL : isUsable ? plain : `connection_${id}`, id!);
  }
  return sources.size ? Object.fromEntries(sources) : undefined;
}

/** Sets the draft's connections, and first asks if that has consequences. `anew` resets the source's keys in any case. */
export function useChooseConnections() {
  const { draft, task, set } = useEditing();
  const { driver } = useEnds(draft);
  const drivers = useDrivers().data!.sources;

  function fitsDriver(next: string) {
    const keysOf = (some: typeof drivers) => some.flatMap(({ options }) => options.map(({ key }) => key));
    const own = keysOf(drivers.filter(({ name }) => name === next));
    const isForeign = (key: string) => !own.includes(key) && valueAt(draft.definition, ...key.split(".")) !== undefined;
    return draft.definition.source === undefined || ((driver ?? next) === next && !keysOf(drivers).some(isForeign));
  }

  return (connections: Connection[], anew = false) => {
    const sources = withConnections(connections, task?.sources);
    const resets = anew || connections.some((connection) => !fitsDriver(connection.driver!));
    const takesOver =
      task?.has_run && Object.entries(sources ?? {}).some(([label, id]) => (task.sources[label] ?? id) !== id);
    function onConfirm() {
      set(["sources"], sources);
      if (resets) set(["definition", "source"], undefined);
    }
    if (!resets && !takesOver) return onConfirm();
    confirm({
      title: t("Replace the source?"),
      consequence: (
        <Stack gap="xs">
          {takesOver && (
            <div>
              {t(
                "The task goes on from its position, so this must be the same database at a new address, or a replica that took over. The old connection is not retired, and may keep its log. Another database fails the task: for that, make a new task and delete this one.",
              )}
            </div>
          )}
          {resets && (
            <div>{t("The choice of tables and the source's settings start anew. The steps and the target stay.")}</div>
          )}
        </Stack>
      ),
      action: t("Replace the source"),
      onConfirm,
    });
  };
}

function Chosen({ connection, label }: { connection: Connection; label?: string }) {
  const params = { path: { workspace: useSession().workspace, id: connection.id! } };
  const test = api.useMutation("post", "/workspaces/{workspace}/connections/{id}/test", OWN_ERROR);
  return (
    <Stack gap="xs" role="group" aria-label={connection.name}>
      <Group gap="xs" wrap="nowrap">
        <DriverIcon name={connection.driver ?? ""} />
        {label && <Badge color="gray">{label}</Badge>}
        <Text size="xs" ff="monospace" c="dimmed" truncate flex={1}>
          {connection.url}
        </Text>
        <Button variant="default" size="xs" loading={test.isPending} onClick={() => test.mutate({ params })}>
          {t("Test")}
        </Button>
      </Group>
      {test.data && <Findings result={test.data} />}
      <FormError error={test.error} />
    </Stack>
  );
}

export function ConnectionChoice() {
  const { draft } = useEditing();
  const { connections: chosen, driver } = useEnds(draft);
  const topicSources = useWords().data!.topic_sources;
  const all = useConnections().data?.items ?? [];
  const [isAdding, adding] = useDisclosure();
  const error = errorAt(useProblem(), "sources");

  const takesSeveral = draft.kind === "sharded" || chosen.length > 1;
  const fits = (connection: Connection) =>
    draft.kind === "single_topic"
      ? topicSources.includes(connection.driver!)
      : !takesSeveral || !driver || connection.driver === driver;
  const offered = all.filter((connection) => chosen.includes(connection) || (connection.may_use && fits(connection)));
  const choose = useChooseConnections();
  const chooseIds = (ids: string[]) =>
    choose(ids.flatMap((id) => all.filter((connection) => String(connection.id) === id)));
  const labelOf = ({ id }: Connection) => Object.entries(draft.sources ?? {}).find(([, each]) => each === id)?.[0];

  const ids = chosen.map(({ id }) => String(id));
  const common = {
    data: offered.map(({ id, name }) => ({ value: String(id), label: name })),
    searchable: true,
    nothingFoundMessage: t("Nothing matches"),
    error,
  };
  const addButton = (
    <Button variant="default" size="xs" leftSection={<Plus size={14} />} onClick={adding.open}>
      {t("New connection")}
    </Button>
  );
  return (
    <Section title={takesSeveral ? t("Connections") : t("Connection")} actions={offered.length > 0 && addButton}>
      {offered.length === 0 ? (
        <Empty
          icon={Database}
          title={t("There is no connection to read from")}
          text={t("Add one here. The draft stays as it is.")}
        >
          {addButton}
        </Empty>
      ) : takesSeveral ? (
        <MultiSelect
          {...common}
          aria-label={t("Connections to read from")}
          placeholder={t("Add a shard's connection")}
          hidePickedOptions
          value={ids}
          onChange={chooseIds}
        />
      ) : (
        <Select
          {...common}
          aria-label={t("Connection to read from")}
          placeholder={t("Choose a connection")}
          allowDeselect={false}
          value={ids[0] ?? null}
          onChange={(id) => chooseIds([id!])}
        />
      )}
      {chosen.map((connection) => (
        <Chosen
          key={connection.id}
          connection={connection}
          label={chosen.length > 1 ? labelOf(connection) : undefined}
        />
      ))}
      <ConnectionDrawer
        opened={isAdding}
        onClose={adding.close}
        onSaved={(made: Connection) =>
          choose(takesSeveral ? [...chosen.filter(({ id }) => id !== made.id), made] : [made])
        }
      />
    </Section>
  );
}
