import { Anchor, Badge, Button, Group, Text } from "@mantine/core";
import { Lock, Plus } from "lucide-react";
import { Link } from "wouter";

import { api } from "../api/client";
import { t } from "../i18n";
import { useSession } from "../shell/session";
import { Empty } from "../ui/Empty";
import { Ago, formatCount } from "../ui/format";
import { KEEP_ROWS, useListing, useUrlParameter } from "../ui/list";
import { List } from "../ui/List";
import { Page } from "../ui/Page";
import { Drawers } from "./Drawers";
import { DriverIcon, driverTitle } from "./drivers";
import { EndpointMenu } from "./EndpointMenu";
import { KINDS } from "./kinds";
import { useTaskCount, type Endpoint, type Kind } from "./queries";

export function RestrictedBadge({ endpoint }: { endpoint: Endpoint }) {
  if (!endpoint.users) return null;
  return (
    <Badge color="gray" leftSection={<Lock size={11} />}>
      {t("Restricted")}
    </Badge>
  );
}

export function EndpointList({ kind }: { kind: Kind }) {
  const { workspace, canEdit } = useSession();
  const words = KINDS[kind];
  const listing = useListing();
  const [, setNew] = useUrlParameter("new");
  const taskCount = useTaskCount();
  const params = { path: { workspace }, query: { ...listing.paging, search: listing.search } };
  const query = api.useQuery("get", `/workspaces/{workspace}/${kind}`, { params }, KEEP_ROWS);
  const isBare = query.data?.total === 0 && !listing.search;
  const add = canEdit && (
    <Button leftSection={<Plus size={16} />} onClick={() => setNew("1")}>
      {words.add}
    </Button>
  );
  return (
    <Page title={words.title} lead={words.lead} actions={!isBare && add}>
      <List<Endpoint>
        label={words.title}
        query={query}
        listing={listing}
        search={isBare ? undefined : words.search}
        keyOf={({ id }) => id!}
        empty={
          <Empty icon={words.icon} title={words.none} text={words.invitation}>
            {add}
          </Empty>
        }
        columns={[
          {
            title: t("Name"),
            cell: (endpoint) => (
              <Group gap="xs">
                <Anchor component={Link} href={`${KINDS[kind].path}/${endpoint.id}`} size="sm" fw={500}>
                  {endpoint.name}
                </Anchor>
                <RestrictedBadge endpoint={endpoint} />
              </Group>
            ),
          },
          {
            title: t("Type"),
            cell: ({ driver }) => (
              <Group gap={8} wrap="nowrap">
                <DriverIcon name={driver} />
                {driverTitle(driver)}
              </Group>
            ),
          },
          {
            title: t("Address"),
            cell: ({ url }) => (
              <Text size="xs" ff="monospace" c="dimmed" truncate title={url} maw={420}>
                {url}
              </Text>
            ),
          },
          { title: t("Tasks"), align: "right", cell: (endpoint) => formatCount(taskCount(endpoint)) },
          { title: t("Updated"), cell: ({ updated }) => <Ago time={updated} /> },
          canEdit && {
            title: t("Actions"),
            header: null,
            width: 60,
            cell: (endpoint) => endpoint.may_use && <EndpointMenu kind={kind} endpoint={endpoint} />,
          },
        ]}
      />
      <Drawers kind={kind} endpoints={query.data?.items ?? []} />
    </Page>
  );
}
