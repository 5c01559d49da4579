import { Button, NumberInput, Select, Stack } from "@mantine/core";
import { ChevronDown, ChevronUp } from "lucide-react";
import { useState } from "react";

import { DdlPolicyFields } from "../admin/DdlPolicyFields";
import { RuleList } from "../alerts/RuleList";
import { api, errorAt, WHOLE_LIST } from "../api/client";
import { t } from "../i18n";
import { FormError } from "../ui/FormError";
import { Section } from "../ui/Page";
import { useEditing, type Tree } from "./draft";
import classes from "./editor.module.css";
import { Choice, Fields, KeyField, useKey, useOption, useProblem, type Explained } from "./fields";
import { useEnds, useResolved } from "./queries";
import { valueAt } from "./tree";
import { advancedOf } from "./views";

const BAD_ROW_POLICIES: Explained = {
  block: [t("Block its table"), t("The other tables go on.")],
  stop: [t("Stop the task"), t("Nothing goes on until it is fixed.")],
  divert: [t("Set the row aside"), t("It is kept in a table of rejects, with the reason.")],
  skip: [t("Skip the row"), t("It is only counted.")],
};

function Running() {
  const badRows = useOption("runtime.on_bad_row");
  return (
    <Section title={t("How it runs")}>
      <Fields>
        <KeyField option={useOption("runtime.checkpoint_interval")} label={t("Checkpoint interval")} />
        <KeyField option={useOption("runtime.max_restarts")} label={t("Restarts before it fails")} />
      </Fields>
      <Choice
        label={t("When a value does not fit its column")}
        words={badRows.words}
        explained={BAD_ROW_POLICIES}
        fallback={badRows.default}
        {...useKey(badRows.key)}
      />
    </Section>
  );
}

function Size() {
  const { draft, set } = useEditing();
  const { resolution } = useResolved();
  const problem = useProblem();
  const groups = api.useQuery("get", "/resource-groups", { params: { query: WHOLE_LIST } }).data?.items ?? [];
  const chosen = groups.find(({ id }) => id === (draft.resource_group ?? resolution?.resource_group));
  return (
    <Section title={t("Size of the task")}>
      <Fields>
        <NumberInput
          label={t("Units")}
          description={t("Each is one thread and 512 MiB of memory.")}
          placeholder={resolution?.units?.toString()}
          allowDecimal={false}
          allowNegative={false}
          hideControls
          value={draft.units ?? ""}
          onChange={(units) => set(["units"], units === "" ? undefined : Number(units))}
          error={errorAt(problem, "units")}
        />
        <Select
          label={t("Resource group")}
          description={
            chosen
              ? t("{{used, number}} of its {{capacity, number}} units are in use.", {
                  used: chosen.used ?? 0,
                  capacity: chosen.capacity,
                })
              : t("The task starts when its group has room.")
          }
          allowDeselect={false}
          data={groups.map(({ id, name }) => ({ value: String(id), label: name }))}
          value={chosen ? String(chosen.id) : null}
          onChange={(id) => set(["resource_group"], Number(id))}
          error={errorAt(problem, "resource_group")}
        />
        {(chosen?.runs_on === "kubernetes" || (draft.parts ?? 1) > 1) && (
          <NumberInput
            label={t("Parts")}
            description={t("Pods that share the task. Each has its units.")}
            placeholder={resolution?.parts?.toString()}
            allowDecimal={false}
            allowNegative={false}
            hideControls
            value={draft.parts ?? ""}
            onChange={(parts) => set(["parts"], parts === "" ? undefined : Number(parts))}
            error={errorAt(problem, "parts")}
          />
        )}
      </Fields>
    </Section>
  );
}

function SchemaChanges() {
  const { task } = useEditing();
  const { resolution } = useResolved();
  const { value, onChange, error } = useKey("ddl");
  const inherited = task?.default_ddl ?? resolution?.default_ddl ?? {};
  return (
    <Section
      title={t("When the source's schema changes")}
      lead={
        Object.keys(inherited).length
          ? t("The defaults are those that the workspace has when the task is made.")
          : undefined
      }
    >
      <FormError error={error} />
      <DdlPolicyFields
        policy={value as Tree | undefined}
        inherited={inherited}
        onChange={(policy) => onChange(Object.keys(policy).length ? policy : undefined)}
      />
    </Section>
  );
}

function Advanced() {
  const { draft, task } = useEditing();
  const problem = useProblem();
  const options = advancedOf(useEnds(draft).otherOptions).filter(({ key }) => key !== "name" || !task?.has_run);
  const isSet = ({ key }: { key: string }) =>
    key !== "name" && valueAt(draft.definition, ...key.split(".")) !== undefined;
  const [isOpen, setOpen] = useState(() => options.some(isSet));
  if (!isOpen && options.some(({ key }) => errorAt(problem, `definition.${key}`))) setOpen(true);
  return (
    <Section
      title={t("Advanced")}
      lead={t("The remaining keys of the task file. Their defaults suit most tasks.")}
      actions={
        <Button
          variant="default"
          size="xs"
          aria-expanded={isOpen}
          rightSection={isOpen ? <ChevronUp size={14} /> : <ChevronDown size={14} />}
          onClick={() => setOpen(!isOpen)}
        >
          {isOpen ? t("Hide the keys") : t("Show the keys")}
        </Button>
      }
    >
      {isOpen && (
        <Fields>
          {options.map((option) => (
            <KeyField key={option.key} option={option} />
          ))}
        </Fields>
      )}
    </Section>
  );
}

export function RuntimeStep() {
  const { draft, set } = useEditing();
  return (
    <Stack className={classes.step}>
      <Running />
      <Size />
      <SchemaChanges />
      <Section title={t("Alerts")}>
        <RuleList rules={draft.alerts} onChange={(rules) => set(["alerts"], rules)} error={useProblem()} />
      </Section>
      <Advanced />
    </Stack>
  );
}
