// A task's versions, each as its changes or as a task file.
import { alpha, Badge, Button, Card, Code, CopyButton, Grid, Group, NavLink, ScrollArea } from "@mantine/core";
import { SegmentedControl, Select, Stack, Text } from "@mantine/core";
import { Equal, Undo2 } from "lucide-react";
import { Link, useSearchParams } from "wouter";

import { api, WHOLE_LIST, type Schemas } from "../api/client";
import { t } from "../i18n";
import { Empty } from "../ui/Empty";
import { confirm } from "../ui/feedback";
import { formatTime } from "../ui/format";
import { useUrlParameter } from "../ui/list";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { can, usePath, type Task } from "./task";

const WRAPPED = { whiteSpace: "pre-wrap", overflowWrap: "anywhere" } as const;

function Side({ sign, value }: { sign: "−" | "+"; value: unknown }) {
  if (value == null || value === "") return null;
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return (
    <Text
      component={sign === "+" ? "ins" : "del"}
      display="block"
      td="none"
      size="xs"
      ff="monospace"
      px="sm"
      py={6}
      bg={alpha(`var(--mantine-color-${sign === "+" ? "teal" : "red"}-5)`, 0.14)}
      style={WRAPPED}
    >
      {text.replace(/^/gm, `${sign} `)}
    </Text>
  );
}

function Changes({ task, number, against }: { task: Task; number: number; against: number }) {
  const params = { path: { ...usePath(task), number }, query: { against } };
  const query = api.useQuery("get", "/workspaces/{workspace}/tasks/{id}/versions/{number}/changes", { params });
  return (
    <Loaded query={query}>
      {({ changes }) =>
        changes.length === 0 ? (
          <Empty icon={Equal} title={t("The two versions are the same")} />
        ) : (
          changes.map(({ path, before, after }) => (
            <Card key={path} role="group" aria-label={path} padding={0}>
              <Text size="xs" ff="monospace" fw={600} px="sm" py={6}>
                {path}
              </Text>
              <Side sign="−" value={before} />
              <Side sign="+" value={after} />
            </Card>
          ))
        )
      }
    </Loaded>
  );
}

function Yaml({ task, number }: { task: Task; number: number }) {
  const params = { path: { ...usePath(task), number } };
  const query = api.useQuery("get", "/workspaces/{workspace}/tasks/{id}/versions/{number}/yaml", { params });
  return (
    <Loaded query={query}>
      {({ yaml }) => (
        <Stack pos="relative">
          <Code block style={WRAPPED} p="md">
            {yaml}
          </Code>
          {navigator.clipboard && (
            <CopyButton value={yaml}>
              {({ copied, copy }) => (
                <Button variant="default" size="compact-xs" pos="absolute" top={10} right={10} onClick={copy}>
                  {copied ? t("Copied to the clipboard") : t("Copy the YAML")}
                </Button>
              )}
            </CopyButton>
          )}
        </Stack>
      )}
    </Loaded>
  );
}

function ReturnButton({ task, number }: { task: Task; number: number }) {
  const params = { path: { ...usePath(task), number } };
  const [, setParameters] = useSearchParams();
  const restore = api.useMutation("post", "/workspaces/{workspace}/tasks/{id}/versions/{number}/restore", {
    onSuccess: () => setParameters({}),
  });
  const askFirst = () =>
    confirm({
      title: t("Return to version {{version}}?", { version: number }),
      consequence: t(
        "It is saved again as the latest version, under the task's present name. All others stay, and what runs does not change until you publish.",
      ),
      action: t("Return to this version"),
      onConfirm: () => restore.mutate({ params }),
    });
  return (
    <Button variant="default" leftSection={<Undo2 size={15} />} loading={restore.isPending} onClick={askFirst}>
      {t("Return to this version")}
    </Button>
  );
}

function Version({ task, version, all }: { task: Task; version: Schemas["Version"]; all: Schemas["Version"][] }) {
  const { number, author, time } = version;
  const [view, setView] = useUrlParameter("view");
  const [chosen, setChosen] = useUrlParameter("against");
  const others = all.map((other) => other.number).filter((other) => other !== number);
  const against = others.find((other) => String(other) === chosen) ?? others.find((other) => other < number);
  const showsChanges = against !== undefined && view !== "yaml";
  return (
    <Section
      title={t("Version {{version}}", { version: number })}
      lead={t("Saved by {{name}}, {{time}}", { name: author, time: formatTime(time) })}
      actions={number !== task.version && can(task, "edit") && <ReturnButton task={task} number={number} />}
    >
      {against !== undefined && (
        <Group justify="space-between">
          <SegmentedControl
            aria-label={t("Show the version as")}
            size="xs"
            data={[
              { value: "changes", label: t("What changed") },
              { value: "yaml", label: "YAML" },
            ]}
            value={showsChanges ? "changes" : "yaml"}
            onChange={setView}
          />
          {showsChanges && (
            <Select
              aria-label={t("Compare with")}
              size="xs"
              allowDeselect={false}
              data={others.map((other) => ({
                value: String(other),
                label: t("Against version {{version}}", { version: other }),
              }))}
              value={String(against)}
              onChange={setChosen}
            />
          )}
        </Group>
      )}
      {showsChanges ? <Changes task={task} number={number} against={against} /> : <Yaml task={task} number={number} />}
    </Section>
  );
}

export function Versions({ task }: { task: Task }) {
  const [chosen] = useUrlParameter("version");
  const params = { path: usePath(task), query: WHOLE_LIST };
  const query = api.useQuery("get", "/workspaces/{workspace}/tasks/{id}/versions", { params });
  const shown = query.data?.items.find(({ number }) => String(number) === chosen) ?? query.data?.items[0];
  return (
    <Loaded query={query}>
      {({ items }) => (
        <Grid>
          <Grid.Col span={{ base: 12, md: 3.5 }}>
            <Card padding={6} role="group" aria-label={t("Versions")}>
              <ScrollArea.Autosize mah={480}>
                {items.map(({ number, author, time, production }) => (
                  <NavLink
                    key={number}
                    component={Link}
                    href={`/tasks/${task.id}/versions?version=${number}`}
                    aria-current={number === shown?.number ? "page" : undefined}
                    label={t("Version {{version}}", { version: number })}
                    description={`${author} · ${formatTime(time)}`}
                    rightSection={production && <Badge color="teal">{t("Production")}</Badge>}
                  />
                ))}
              </ScrollArea.Autosize>
            </Card>
          </Grid.Col>
          <Grid.Col span={{ base: 12, md: 8.5 }}>
            {shown && <Version task={task} version={shown} all={items} />}
          </Grid.Col>
        </Grid>
      )}
    </Loaded>
  );
}
