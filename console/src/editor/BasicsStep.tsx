import { Button, Menu, Select, Stack, TextInput } from "@mantine/core";
import { ChevronDown, LayoutTemplate } from "lucide-react";

import { api, errorAt, WHOLE_LIST, type Schemas } from "../api/client";
import { t } from "../i18n";
import { useSession } from "../shell/session";
import { confirm, notifyDone } from "../ui/feedback";
import { Section } from "../ui/Page";
import { useEditing } from "./draft";
import classes from "./editor.module.css";
import { Choice, Fields, useProblem } from "./fields";
import { useResolved, useTemplates } from "./queries";
import { isSame, valueAt } from "./tree";
import { draftOfTemplate } from "./unsaved";

export const KINDS: Record<Schemas["TaskKind"], [string, string]> = {
  whole_database: [t("Whole database"), t("All tables of a database, or many, each into a table of its own.")],
  sharded: [t("Sharded"), t("Like tables in several databases, merged into one.")],
  replication: [t("Replication"), t("Chosen tables, filtered, masked or reshaped on the canvas.")],
  single_topic: [t("Single topic"), t("The messages of one Kafka topic, as the rows of a table.")],
};

const isBlank = (value: unknown) => [undefined, "", [], {}].some((blank) => isSame(value, blank));

function TemplateMenu() {
  const { draft, set } = useEditing();
  const templates = useTemplates().data?.items ?? [];
  function choose(template: Schemas["Template"]) {
    const fields = Object.entries({ layout: undefined, ...draftOfTemplate(template) });
    function apply() {
      for (const [field, value] of fields) set([field], value);
      notifyDone(t("The draft now follows the template {{name}}", { name: template.name }));
    }
    if (fields.every(([field, value]) => isBlank(valueAt(draft, field)) || isSame(valueAt(draft, field), value)))
      return apply();
    confirm({
      title: t("Start again from this template?"),
      consequence: t(
        "It replaces the draft's description, kind, source, target, rules, units and alerts. The name and the owner stay.",
      ),
      action: t("Use this template"),
      onConfirm: apply,
    });
  }
  if (templates.length === 0) return null;
  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <Button
          variant="default"
          size="xs"
          leftSection={<LayoutTemplate size={14} />}
          rightSection={<ChevronDown size={14} />}
        >
          {t("Start from a template")}
        </Button>
      </Menu.Target>
      <Menu.Dropdown mah={320} maw={420} style={{ overflowY: "auto" }}>
        {templates.map((template) => (
          <Menu.Item key={template.id} onClick={() => choose(template)}>
            {template.name}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}

function OwnerField() {
  const { me, workspace } = useSession();
  const { draft, task, set } = useEditing();
  const params = { path: { workspace }, query: WHOLE_LIST };
  const members = api.useQuery("get", "/workspaces/{workspace}/members", { params }).data?.items ?? [];
  const people = [
    me,
    ...members.filter(({ role }) => role !== "viewer"),
    ...(task ? [{ id: task.owner, name: task.owner_name }] : []),
  ];
  return (
    <Select
      label={t("Owner")}
      description={t("The task runs with this person's access.")}
      searchable
      allowDeselect={false}
      data={[...new Map(people.map(({ id, name }) => [id, { value: String(id), label: name }])).values()]}
      value={String(draft.owner ?? me.id)}
      onChange={(id) => set(["owner"], Number(id))}
      error={errorAt(useProblem(), "owner")}
    />
  );
}

export function BasicsStep() {
  const { draft, task, set } = useEditing();
  const { resolution } = useResolved();
  const problem = useProblem();
  return (
    <Stack className={classes.step}>
      <Section title={t("What should it sync?")} actions={!task && <TemplateMenu />}>
        <Choice
          label={t("Kind of task")}
          hidesLabel
          words={Object.keys(KINDS)}
          explained={KINDS}
          value={draft.kind ?? resolution?.kind ?? "whole_database"}
          onChange={(kind) => set(["kind"], kind)}
          error={draft.kind === "sharded" ? undefined : errorAt(problem, "kind")}
        />
      </Section>
      <Section title={t("About the task")}>
        <Fields>
          <TextInput
            label={t("Name")}
            description={
              task
                ? t("Letters, Chinese characters, digits and underscores.")
                : t("Left empty, it is named after its source and the time.")
            }
            placeholder={draft.name === undefined ? resolution?.name : undefined}
            value={draft.name ?? ""}
            onChange={({ target }) => set(["name"], task ? target.value : target.value || undefined)}
            error={errorAt(problem, "name")}
          />
          <OwnerField />
        </Fields>
        <TextInput
          label={t("Description")}
          placeholder={t("What it is for, so that others know")}
          value={draft.description ?? ""}
          onChange={({ target }) => set(["description"], target.value)}
          error={errorAt(problem, "description")}
        />
      </Section>
    </Stack>
  );
}
