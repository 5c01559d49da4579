import { Box, Card, CloseButton, Group, Pagination, Table, Text, TextInput, VisuallyHidden } from "@mantine/core";
import { useDebouncedCallback } from "@mantine/hooks";
import { Search, SearchX } from "lucide-react";
import { useEffect, useState, type Key, type ReactNode } from "react";

import { t } from "../i18n";
import { Empty } from "./Empty";
import type { Listing } from "./list";
import { Failure, Placeholder, type Query } from "./Loaded";

export interface Column<T> {
  title: string;
  /** In place of the title, which then only screen readers get. `null` shows nothing. */
  header?: ReactNode;
  cell: (item: T) => ReactNode;
  align?: "right";
  width?: number | string;
}

export function SearchBox({
  label,
  value,
  onChange,
}: {
  label: string;
  value: string;
  onChange: (text: string) => void;
}) {
  return (
    <TextInput
      role="searchbox"
      aria-label={label}
      placeholder={label}
      leftSection={<Search size={15} />}
      rightSection={value && <CloseButton size="sm" aria-label={t("Clear")} onClick={() => onChange("")} />}
      value={value}
      onChange={(event) => onChange(event.target.value)}
      maxLength={256}
      w={280}
    />
  );
}

/** Keeps the text to itself until typing pauses, as each change of the URL renders every row again. */
function ListSearch({ label, listing }: { label: string; listing: Listing }) {
  const [unsent, setUnsent] = useState<string>();
  const send = useDebouncedCallback((text: string) => {
    listing.setSearch(text);
    setUnsent(undefined);
  }, 150);
  function type(text: string) {
    setUnsent(text);
    send(text);
  }
  return <SearchBox label={label} value={unsent ?? listing.search} onChange={type} />;
}

interface TableProps<T> {
  label: string;
  items: T[];
  columns: (Column<T> | false)[];
  keyOf: (item: T, index: number) => Key;
}

export function ItemTable<T>({ label, items, columns, keyOf }: TableProps<T>) {
  const shown = columns.filter((column) => column !== false);
  return (
    <Box style={{ overflowX: "auto" }} pos="relative" tabIndex={0} role="group" aria-label={label}>
      <Table aria-label={label} highlightOnHover>
        <Table.Thead>
          <Table.Tr>
            {shown.map(({ title, header, align, width }) => (
              <Table.Th key={title} ta={align} w={width}>
                {header === undefined ? title : (header ?? <VisuallyHidden>{title}</VisuallyHidden>)}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {items.map((item, index) => (
            <Table.Tr key={keyOf(item, index)}>
              {shown.map(({ title, cell, align }) => (
                <Table.Td key={title} ta={align} style={{ overflowWrap: "break-word" }} maw={520}>
                  {cell(item)}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </Box>
  );
}

function Pager({ listing, total }: { listing: Listing; total: number }) {
  const { limit, offset } = listing.paging;
  const pages = Math.max(Math.ceil(total / limit), 1);
  useEffect(() => {
    if (listing.page > pages) listing.setPage(pages);
  });
  if (pages === 1) return null;
  const names = { first: t("First page"), previous: t("Previous page"), next: t("Next page"), last: t("Last page") };
  return (
    <Group justify="space-between" p="sm" px="md">
      <Text size="sm" c="dimmed">
        {t("{{first, number}}–{{last, number}} of {{total, number}}", {
          first: offset + 1,
          last: Math.min(offset + limit, total),
          total,
        })}
      </Text>
      <Pagination
        size="sm"
        total={pages}
        value={listing.page}
        onChange={listing.setPage}
        getControlProps={(control) => ({ "aria-label": names[control] })}
      />
    </Group>
  );
}

interface ListProps<T> extends Omit<TableProps<T>, "items"> {
  query: Query<{ items: T[]; total: number }>;
  listing: Listing;
  /** The search box's label, if the list can be searched. */
  search?: string;
  /** Filters and buttons beside it. */
  toolbar?: ReactNode;
  /** Whether one of those filters is set. */
  filtered?: boolean;
  /** Shown if there is nothing at all. */
  empty: ReactNode;
}

/** One page of a list of the API's, in each of its states. */
export function List<T>({ query, listing, search, toolbar, filtered, empty, ...table }: ListProps<T>) {
  function body() {
    if (!query.data) return query.error ? <Box p="md">{<Failure query={query} />}</Box> : <Placeholder />;
    if (query.data.total > 0) return <ItemTable items={query.data.items} {...table} />;
    return listing.search || filtered ? <Empty icon={SearchX} title={t("Nothing matches")} /> : empty;
  }
  return (
    <Card padding={0}>
      {(search ?? toolbar) && (
        <Group p="md" pb="xs" gap="xs">
          {search && <ListSearch label={search} listing={listing} />}
          {toolbar}
        </Group>
      )}
      {body()}
      {query.data && <Pager listing={listing} total={query.data.total} />}
    </Card>
  );
}
