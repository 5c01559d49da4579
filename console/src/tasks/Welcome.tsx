// A workspace without tasks: the way to its first one.
import { Button, Card, Code, Group, SimpleGrid, Stack, Text, ThemeIcon, Title } from "@mantine/core";
import { Check, Database, HardDriveDownload, Workflow, type LucideIcon } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";

import { ConnectionDrawer } from "../endpoints/ConnectionDrawer";
import { TargetDrawer } from "../endpoints/TargetDrawer";
import { useConnections, useTargets } from "../endpoints/queries";
import { t } from "../i18n";
import { Loaded } from "../ui/Loaded";

interface StepProps {
  number: number;
  /** The first step that is not done. */
  current: number;
  icon: LucideIcon;
  title: string;
  text: string;
  /** What it has made. */
  made?: { name: string }[];
  children: ReactNode;
}

function Step({ number, current, icon: Icon, title, text, made = [], children }: StepProps) {
  const isCurrent = number === current;
  return (
    <Card
      component="section"
      aria-label={title}
      aria-current={isCurrent && "step"}
      shadow={isCurrent ? "md" : undefined}
      style={{ borderColor: isCurrent ? "var(--mantine-primary-color-filled)" : undefined }}
    >
      <Group justify="space-between" mb="md">
        <ThemeIcon variant="light" size={40} color={made.length ? "teal" : isCurrent ? undefined : "gray"}>
          {made.length ? <Check size={20} /> : <Icon size={20} />}
        </ThemeIcon>
        <Text size="xs" c="dimmed" fw={600}>
          {t("Step {{number}} of 3", { number })}
        </Text>
      </Group>
      <Title order={2}>{title}</Title>
      <Text size="sm" c="dimmed" mt={6} mb="lg" flex={1}>
        {text}
      </Text>
      {made.length ? (
        <Text size="sm" fw={600} lh="36px" truncate>
          {made.map(({ name }) => name).join(", ")}
        </Text>
      ) : (
        children
      )}
    </Card>
  );
}

type Made = { id?: number; name: string }[];

function Steps({ connections, lakes }: { connections: Made; lakes: Made }) {
  const [drawer, setDrawer] = useState<"connection" | "lake">();
  const close = () => setDrawer(undefined);
  const current = connections.length === 0 ? 1 : lakes.length === 0 ? 2 : 3;
  const variant = (number: number) => (number === current ? "filled" : "default");
  const chosen = new URLSearchParams();
  if (connections.length === 1) chosen.set("connection", String(connections[0]?.id));
  if (lakes.length === 1) chosen.set("lake", String(lakes[0]?.id));
  return (
    <SimpleGrid cols={{ base: 1, md: 3 }}>
      <Step
        number={1}
        current={current}
        icon={Database}
        title={t("Connect a database")}
        text={t("Paste its URL. A test tells you what it lacks, and how to fix that.")}
        made={connections}
      >
        <Button variant={variant(1)} onClick={() => setDrawer("connection")}>
          {t("Add a connection")}
        </Button>
      </Step>
      <Step
        number={2}
        current={current}
        icon={HardDriveDownload}
        title={t("Choose where it goes")}
        text={t("A target holds the copies: a lake, a database or a broker. For a lake, a name is enough.")}
        made={lakes}
      >
        <Button variant={variant(2)} onClick={() => setDrawer("lake")}>
          {t("Add a target")}
        </Button>
      </Step>
      <Step
        number={3}
        current={current}
        icon={Workflow}
        title={t("Start and verify")}
        text={t("Pick the tables and watch them arrive. Then have every value compared with the source.")}
      >
        <Button variant={variant(3)} component={Link} href={`/tasks/new?${chosen}`}>
          {t("New task")}
        </Button>
      </Step>
      <ConnectionDrawer opened={drawer === "connection"} onClose={close} onSaved={close} />
      <TargetDrawer opened={drawer === "lake"} onClose={close} onSaved={close} />
    </SimpleGrid>
  );
}

export default function Welcome() {
  const connections = useConnections();
  const lakes = useTargets();
  return (
    <Stack maw={940} mx="auto" mt="11vh" gap={40}>
      <title>{`${t("Tasks")} · Calve`}</title>
      <Stack gap="xs" ta="center">
        <Title order={1} fz={30}>
          {t("From nothing to a verified live sync in two minutes")}
        </Title>
        <Text c="dimmed">{t("Calve copies your tables, then follows every change to them.")}</Text>
      </Stack>
      <Loaded query={connections}>
        {({ items }) => <Loaded query={lakes}>{(all) => <Steps connections={items} lakes={all.items} />}</Loaded>}
      </Loaded>
      <Text size="sm" c="dimmed" ta="center">
        {t("If you have a task file already:")} <Code>calve task apply -f task.yaml</Code>
      </Text>
    </Stack>
  );
}
