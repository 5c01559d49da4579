import { Button, Checkbox, Group, Select, Text } from "@mantine/core";
import { SearchX } from "lucide-react";
import { useDeferredValue, useMemo } from "react";

import { t } from "../i18n";
import { Empty } from "../ui/Empty";
import { FormError } from "../ui/FormError";
import { SearchBox } from "../ui/List";
import { useUrlParameter } from "../ui/list";
import { useEditing } from "./draft";
import { LongTable, type LongColumn } from "./LongTable";
import { KEY_COLUMN, Named, PreviewStatus } from "./Matches";
import type { Preview, PreviewTable } from "./queries";
import { includedOf, selectionOf, withPicked } from "./selection";

export const KEY_FILTERS: Record<string, string | undefined> = {
  any: t("With or without a key"),
  with: t("Only with a key"),
  without: t("Only without a key"),
};
const OTHERS_NAMED = 5;

const nameOf = ({ schema, table }: PreviewTable) => `${schema}.${table}`;

/** `known` has the pattern of each of the preview's tables. */
export function TablePicker({ preview, known }: { preview: Preview; known: Set<string> }) {
  const { draft, set } = useEditing();
  const [typed, setTyped] = useUrlParameter("find");
  const [filter, setFilter] = useUrlParameter("keys");
  const search = useDeferredValue(typed).trim().toLowerCase();
  const picked = useMemo(() => new Set(includedOf(draft.definition)), [draft.definition]);

  // A pattern names a table in every connection.
  const tables = useMemo(
    () => [...new Map(preview.tables?.map((table) => [table.pattern, table])).values()],
    [preview.tables],
  );
  const found = tables.filter(
    (table) =>
      nameOf(table).toLowerCase().includes(search) &&
      (!filter || (filter === "picked" ? picked.has(table.pattern) : table.key.length > 0 === (filter === "with"))),
  );
  const foundAndPicked = found.filter(({ pattern }) => picked.has(pattern)).length;
  const isUnlisted = (pattern: string) => !preview.problem && !known.has(pattern);
  const others = selectionOf(draft.definition).others.filter(isUnlisted);

  function tick(patterns: string[], isOn: boolean) {
    const next = new Set(picked);
    for (const pattern of patterns) next[isOn ? "add" : "delete"](pattern);
    set(["definition"], withPicked(draft.definition, [...next], known));
  }

  const areAllPicked = foundAndPicked === found.length;
  const box: LongColumn<PreviewTable> = {
    title: t("Picked"),
    flex: "0 0 18px",
    header: (
      <Checkbox
        size="xs"
        aria-label={t("Pick all that match")}
        checked={areAllPicked}
        indeterminate={foundAndPicked > 0 && !areAllPicked}
        onChange={() =>
          tick(
            found.map(({ pattern }) => pattern),
            !areAllPicked,
          )
        }
      />
    ),
    // The click reaches the row.
    cell: (table, tabIndex) => (
      <Checkbox
        size="xs"
        aria-label={nameOf(table)}
        tabIndex={tabIndex}
        checked={picked.has(table.pattern)}
        onChange={() => undefined}
      />
    ),
  };
  return (
    <>
      <FormError error={preview.problem} />
      <Group gap="xs">
        <SearchBox label={t("Search the source's tables")} value={typed} onChange={setTyped} />
        <Select
          aria-label={t("Tables to list")}
          w={200}
          allowDeselect={false}
          data={Object.entries({ ...KEY_FILTERS, picked: t("Only those picked") }).map(([value, label]) => ({
            value,
            label,
          }))}
          value={filter || "any"}
          onChange={(word) => setFilter(word === "any" ? null : word)}
        />
        <PreviewStatus preview={preview}>
          {t("{{picked, number}} of {{total, number}} picked, {{found, number}} listed", {
            picked: picked.size - [...picked].filter(isUnlisted).length,
            total: tables.length,
            found: found.length,
          })}
        </PreviewStatus>
      </Group>
      {found.length > 0 ? (
        <LongTable
          key={`${filter}/${search}`}
          label={t("The source's tables")}
          items={found}
          columns={[box, { title: t("Table"), flex: "3", cell: (table) => <Named name={nameOf(table)} /> }, KEY_COLUMN]}
          onRowClick={({ pattern }) => tick([pattern], !picked.has(pattern))}
        />
      ) : (
        !preview.problem && (
          <Empty icon={SearchX} title={tables.length ? t("Nothing matches") : t("The source has no tables")} />
        )
      )}
      {others.length > 0 && (
        <Group gap="xs">
          <Text size="sm" style={{ overflowWrap: "anywhere" }}>
            {t("Also selected: {{patterns}}", {
              patterns: others.slice(0, OTHERS_NAMED).join(", ") + (others.length > OTHERS_NAMED ? "…" : ""),
            })}
          </Text>
          <Button variant="default" size="compact-xs" onClick={() => tick(others, false)}>
            {t("Remove")}
          </Button>
        </Group>
      )}
    </>
  );
}
