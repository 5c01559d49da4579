// Where the sample comes from, and the rows at the chosen node.
import { ActionIcon, Alert, Button, Card, Divider, Group, NumberInput, SegmentedControl, Select } from "@mantine/core";
import { Stack, Text, Textarea, TextInput, Title, Tooltip } from "@mantine/core";
import { CircleAlert, RefreshCw, Rows3, TriangleAlert } from "lucide-react";

import { t } from "../i18n";
import { Empty } from "../ui/Empty";
import { Failure, Placeholder } from "../ui/Loaded";
import classes from "./canvas.module.css";
import { stepAt, withLane } from "./graph";
import { useScene } from "./scene";
import { StageTable } from "./StageTable";
import { useTrial } from "./trial";

const MOST_ROWS = 200;
const NOTE = { p: "sm", style: { overflowWrap: "anywhere" } } as const;

function Controls() {
  const { hasTopics } = useScene();
  const { tables, table, setTable, sampling, changeSampling, stages } = useTrial();
  const columns = hasTopics ? ["id"] : (stages[0]?.columns.slice(0, 3).map(({ name }) => name) ?? []);
  return (
    <>
      <Group gap="xs" wrap="nowrap">
        <Select
          label={t("Table to sample")}
          size="xs"
          flex={1}
          searchable
          limit={100}
          allowDeselect={false}
          data={[...new Set(tables.map(({ name }) => name))]}
          value={table?.name ?? null}
          onChange={setTable}
        />
        {!sampling.isTyped && hasTopics && (
          <TextInput
            label={t("From this time")}
            type="datetime-local"
            size="xs"
            value={sampling.since}
            onChange={(event) => changeSampling({ since: event.target.value })}
          />
        )}
        {!sampling.isTyped && (
          <NumberInput
            label={t("At most")}
            size="xs"
            w={64}
            min={1}
            max={MOST_ROWS}
            allowDecimal={false}
            hideControls
            defaultValue={sampling.limit}
            onChange={(limit) => changeSampling({ limit: Math.min(Math.max(Number(limit), 1), MOST_ROWS) })}
          />
        )}
      </Group>
      {sampling.isTyped && (
        <Textarea
          label={t("Rows as JSON, one on each line")}
          placeholder={JSON.stringify(Object.fromEntries(columns.map((name) => [name, "…"])))}
          size="xs"
          className={classes.code}
          autosize
          minRows={2}
          maxRows={6}
          spellCheck={false}
          value={sampling.typed}
          onChange={(event) => changeSampling({ typed: event.target.value })}
        />
      )}
    </>
  );
}

/** The steps may fit the sample's table, and not the others of their lane. */
function Refusal({ text }: { text: string }) {
  const { graph, chosen, save } = useScene();
  const { table, tables, setTable } = useTrial();
  function narrow(lane: number) {
    setTable(table!.name);
    save(withLane(graph, lane, { match: [table!.pattern] }));
  }
  return (
    <Alert color="orange" icon={<TriangleAlert size={18} />} title={t("The task would not start like this")} {...NOTE}>
      <Text size="sm">{text}</Text>
      {"lane" in chosen && table && tables.length > 1 && (
        <Button variant="default" size="xs" mt="xs" maw="100%" onClick={() => narrow(chosen.lane)}>
          {t("Use this lane only for {{table}}", { table: table.name })}
        </Button>
      )}
    </Alert>
  );
}

function Result() {
  const { graph, chosen } = useScene();
  const { listing, sample, table, stages, sampling, inputOf, outputOf } = useTrial();
  const failed = [listing, sample].find(({ query }) => query.error);
  const problem = listing.result?.problem ?? (listing.isBusy ? undefined : sample.result?.problem);
  if (failed) return <Failure query={failed.query} />;
  if (problem)
    return (
      <Alert color="red" icon={<CircleAlert size={18} />} title={t("There is no sample")} {...NOTE}>
        {problem}
      </Alert>
    );
  if (!table && !listing.isBusy) return <Empty icon={Rows3} title={t("No table matches")} />;
  if (!stages[0]) return <Placeholder />;
  if (sampling.isTyped && !sampling.typed.trim()) return null;
  if (sample.result?.concealed)
    return (
      <Text size="sm" c="dimmed">
        {t("Rows are shown again once the marked step is fixed, as the steps hide some of their values.")}
      </Text>
    );

  let [before, after] = [stages[0], chosen.is === "source" ? stages[0] : stages.at(-1)];
  if (chosen.is === "step") [before, after] = [inputOf(chosen)!, outputOf(chosen)];
  if (chosen.is === "lane")
    [before, after] = [
      inputOf({ ...chosen, index: 0 })!,
      inputOf({ ...chosen, index: graph.lanes[chosen.lane]!.steps.length }),
    ];
  const steps = chosen.is === "step" ? [stepAt(graph, chosen)] : graph.lanes.flatMap((lane) => lane.steps);
  return (
    <>
      {sample.result?.refusal && <Refusal text={sample.result.refusal} />}
      {!after && (
        <Text size="xs" c="dimmed">
          {t("This step does not run yet, so these are the rows that would reach it.")}
        </Text>
      )}
      {stages[0].rows.length ? (
        <StageTable before={before} after={after ?? before} steps={steps} keepsOrder={chosen.is !== "step"} />
      ) : (
        <Empty icon={Rows3} title={t("No rows")} text={t("You can type some, to try the steps on.")} />
      )}
    </>
  );
}

export function SamplePane() {
  const { chosen, sources, nameOf } = useScene();
  const { listing, sample, sampling, changeSampling } = useTrial();
  const isBusy = listing.isBusy || sample.isBusy;
  const titles = { source: t("Rows of the source"), target: t("Rows for the target"), lane: t("Rows after the lane") };
  const again = () => [listing, sample].forEach(({ query }) => query.isEnabled && void query.refetch());
  return (
    <Card
      component="section"
      aria-label={t("Sample of rows")}
      aria-busy={isBusy}
      padding="md"
      className={classes.sample}
    >
      <Group gap={6} wrap="nowrap" h={30}>
        <Title order={2} flex={1} lineClamp={1}>
          {chosen.is === "step" ? t("Rows after {{name}}", { name: nameOf(chosen) }) : titles[chosen.is]}
        </Title>
        <SegmentedControl
          size="xs"
          aria-label={t("Where the rows come from")}
          data={[
            { value: "sampled", label: t("Sampled") },
            { value: "typed", label: t("Typed by hand") },
          ]}
          value={sampling.isTyped ? "typed" : "sampled"}
          onChange={(value) => changeSampling({ isTyped: value === "typed" })}
        />
        <Tooltip label={t("Sample again")}>
          <ActionIcon variant="default" aria-label={t("Sample again")} onClick={again}>
            <RefreshCw size={14} className={isBusy ? classes.turning : undefined} />
          </ActionIcon>
        </Tooltip>
      </Group>
      <Divider my="sm" />
      {sources.length ? (
        <Stack gap="xs">
          <Controls />
          <Result />
        </Stack>
      ) : (
        <Empty
          icon={Rows3}
          title={t("No source yet")}
          text={t("Choose a connection, or drag one onto the canvas, to see its rows here.")}
        />
      )}
    </Card>
  );
}
