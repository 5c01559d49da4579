import { SegmentedControl, Select, Stack, Text } from "@mantine/core";
import { useMemo, useRef } from "react";

import { t } from "../i18n";
import { FormError } from "../ui/FormError";
import { useUrlParameter } from "../ui/list";
import { Placeholder } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { useEditing } from "./draft";
import { Fields, KeySelect, PatternsInput, useKey, useOption } from "./fields";
import { Matches } from "./Matches";
import { useEnds, useMatches } from "./queries";
import { isLogical, rulesOf } from "./rules";
import { listingOf, selectionOf, withOthers } from "./selection";
import { KEY_FILTERS, TablePicker } from "./TablePicker";
import { listOf, orNothing } from "./tree";

const SELECTING = ["source.include", "source.exclude", "source.keys"];

const MODES = { all: t("All tables"), pick: t("Pick tables"), pattern: t("By pattern") };
const LEADS = {
  all: t("Tables that are created later join by themselves."),
  pick: t("Just the tables that you tick. No others join."),
  pattern: t("Tables that match later join by themselves."),
};

/** The other keys that bear on a listing. A table that the log cannot follow may still be copied. */
function useReadingKeys() {
  return ["source.read", ...useEnds(useEditing().draft).sourceOptions.map(({ key }) => key)];
}

/** What the patterns and the logical tables select. */
export function useSelected(isWanted: boolean) {
  const { draft } = useEditing();
  const keys = [...SELECTING, ...useReadingKeys()];
  const tables = orNothing(
    rulesOf(draft.definition)
      .filter(isLogical)
      .map(({ match, merge_into }) => ({ match, merge_into })),
  );
  return useMatches(isWanted ? { ...listingOf(draft.definition, keys), tables } : null);
}

function Exceptions() {
  const exclude = useKey("source.exclude");
  return (
    <Fields>
      <PatternsInput
        label={t("Leave out")}
        placeholder="*.tmp_*"
        value={listOf(exclude.value)}
        onChange={(patterns) => exclude.onChange(orNothing(patterns))}
        error={exclude.error}
      />
      <KeySelect option={useOption("source.keys")} label={t("Tables to take")} titles={KEY_FILTERS} />
    </Fields>
  );
}

export function TableChoice() {
  const { draft, set } = useEditing();
  const include = useKey("source.include");
  const hasExceptions = [useKey("source.exclude"), useKey("source.keys")].some(({ value }) => value !== undefined);
  const [asked, setAsked] = useUrlParameter("select");
  /** So that a look at another mode loses nothing. */
  const putAside = useRef<Record<string, string[] | undefined>>({ pick: [] });

  const needsAll = include.value !== undefined && asked !== "pattern";
  const all = useMatches(listingOf(draft.definition, useReadingKeys()));
  const known = useMemo(() => new Set(all.tables?.map(({ pattern }) => pattern)), [all.tables]);
  const { shards, others: included } = selectionOf(draft.definition);
  const looksPicked = included.length === 0 || included.some((pattern) => known.has(pattern));
  const mode =
    needsAll && (asked === "pick" || looksPicked)
      ? "pick"
      : include.value === undefined && asked !== "pattern"
        ? "all"
        : "pattern";
  const isWaiting = needsAll && !all.tables && !all.problem;
  const selected = useSelected(mode !== "pick" && !isWaiting);

  const select = (others: string[] | undefined) => set(["definition"], withOthers(draft.definition, others));
  /** No pattern means all tables, unless logical tables give some. */
  const asPatterns = (patterns: string[]) => (shards.length ? patterns : orNothing(patterns));
  function choose(next: string) {
    putAside.current[mode] = include.value === undefined ? undefined : included;
    select(putAside.current[next] ?? (next === "pattern" ? asPatterns(included) : undefined));
    setAsked(next === "all" ? null : next);
  }

  const modes = Object.entries(MODES).map(([value, label]) => ({ value, label }));
  return (
    <Section
      title={t("Tables")}
      lead={isWaiting ? undefined : LEADS[mode]}
      actions={
        <SegmentedControl
          size="xs"
          aria-label={t("How to choose tables")}
          data={modes}
          value={mode}
          onChange={choose}
        />
      }
    >
      {isWaiting ? (
        <Placeholder />
      ) : (
        <Stack gap="sm">
          {mode === "pick" && <TablePicker preview={all} known={known} />}
          {mode === "pattern" && (
            <PatternsInput
              label={t("Patterns")}
              description={t(
                "One on each line: a name, a glob such as shop.order_*, or a regular expression between slashes.",
              )}
              placeholder={shards.length ? undefined : "*.*"}
              value={included}
              onChange={(patterns) => {
                setAsked("pattern");
                select(asPatterns(patterns));
              }}
              error={include.error}
            />
          )}
          {(mode !== "pick" || hasExceptions) && <Exceptions />}
          {mode !== "pick" && <Matches preview={selected} shown={SELECTING.map((key) => `definition.${key}`)} />}
        </Stack>
      )}
    </Section>
  );
}

const MOST_TOPICS_SHOWN = 200;

export function TopicChoice() {
  const include = useKey("source.include");
  const { tables = [], problem, isBusy } = useMatches({});
  const chosen = listOf(include.value);
  const topics = new Map([
    ...chosen.map((pattern) => [pattern, pattern] as const),
    ...tables.map(({ pattern, table }) => [pattern, table] as const),
  ]);
  return (
    <Section title={t("Topic")}>
      <FormError error={problem} />
      <Select
        aria-label={t("Topic to read")}
        placeholder={t("Every topic of the connection")}
        searchable
        loading={isBusy}
        limit={MOST_TOPICS_SHOWN}
        nothingFoundMessage={t("Nothing matches")}
        data={[...topics].map(([value, label]) => ({ value, label }))}
        value={chosen[0] ?? null}
        onChange={(pattern) => include.onChange(pattern ? [pattern] : undefined)}
        error={include.error}
      />
      {chosen.length > 1 && (
        <Text size="sm" c="dimmed">
          {t("Also selected: {{patterns}}", { patterns: chosen.slice(1).join(", ") })}
        </Text>
      )}
    </Section>
  );
}
