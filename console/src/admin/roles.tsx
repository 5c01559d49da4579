import { Badge, Group, Select, Text, type SelectProps } from "@mantine/core";

import type { Schemas } from "../api/client";
import { t } from "../i18n";
import { useSession } from "../shell/session";

export type Role = Schemas["Role"];

export const ROLES: Record<Role, { label: string; may: string }> = {
  viewer: { label: t("Viewer"), may: t("Sees tasks, figures and alerts") },
  editor: { label: t("Editor"), may: t("Changes tasks, connections, targets and alerts, and sees rows") },
  admin: { label: t("Admin"), may: t("Edits, gives roles, sets policies and reads the audit log") },
};

export function RoleSelect(props: SelectProps<Role>) {
  return (
    <Select<Role>
      allowDeselect={false}
      data={(Object.keys(ROLES) as Role[]).map((value) => ({ value, label: ROLES[value].label }))}
      comboboxProps={{ width: 400, position: "bottom-start" }}
      renderOption={({ option }) => (
        <div>
          {option.label}
          <Text size="xs" opacity={0.85}>
            {ROLES[option.value].may}
          </Text>
        </div>
      )}
      {...props}
    />
  );
}

export function Person({ id, name }: { id: number; name: string }) {
  const { me } = useSession();
  return (
    <Group gap="xs" fw={500}>
      {name}
      {id === me.id && <Badge color="gray">{t("You")}</Badge>}
    </Group>
  );
}
