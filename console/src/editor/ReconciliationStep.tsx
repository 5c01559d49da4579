import { Checkbox, Chip, Group, Stack, Switch, TextInput } from "@mantine/core";

import { errorAt } from "../api/client";
import { t } from "../i18n";
import { Section } from "../ui/Page";
import { useEditing } from "./draft";
import classes from "./editor.module.css";
import { Choice, Fields, useOption, useProblem, type Explained } from "./fields";

const NIGHTLY = "0 3 * * *";
const SCHEDULES = { "0 * * * *": t("Once an hour"), [NIGHTLY]: t("Once a night"), "0 3 * * 0": t("Once a week") };

const DEPTHS: Explained = {
  counts: [t("Row counts"), t("The quickest. It finds tables with too few or too many rows.")],
  keys: [t("Keys of all rows"), t("It names each row that is missing or extra.")],
  values: [t("All values"), t("It also names each row that differs.")],
};

export function ReconciliationStep() {
  const { draft, set } = useEditing();
  const problem = useProblem();
  const depth = useOption("verify.depth");
  const plan = draft.verify ?? {};
  const schedule = plan.schedule ?? null;
  const setSchedule = (text: string | null) => set(["verify", "schedule"], text);
  return (
    <Stack className={classes.step}>
      <Section
        title={t("Reconciliation")}
        lead={t(
          "Calve can compare the target with the source while the task runs. You can also ask for that at any time, on the task's page.",
        )}
      >
        <Switch
          label={t("Compare on a schedule")}
          checked={schedule !== null}
          onChange={({ target }) => setSchedule(target.checked ? NIGHTLY : null)}
        />
        {schedule !== null && (
          <>
            <Fields>
              <Stack gap="xs">
                <TextInput
                  label={t("When to compare")}
                  description={t("Minute, hour, day, month and weekday, as in crontab and in UTC.")}
                  classNames={{ input: classes.code }}
                  value={schedule}
                  onChange={({ target }) => setSchedule(target.value)}
                  error={errorAt(problem, "verify.schedule")}
                />
                <Group gap={6}>
                  {Object.entries(SCHEDULES).map(([text, label]) => (
                    <Chip
                      key={text}
                      size="xs"
                      variant="outline"
                      checked={text === schedule}
                      onChange={() => setSchedule(text)}
                    >
                      {label}
                    </Chip>
                  ))}
                </Group>
              </Stack>
            </Fields>
            <Choice
              label={t("What to compare")}
              words={depth.words}
              explained={DEPTHS}
              fallback={depth.default}
              value={plan.depth}
              onChange={(word) => set(["verify", "depth"], word)}
              error={errorAt(problem, "verify.depth")}
            />
            <Checkbox
              label={t("Repair what differs")}
              description={t("The target's rows are repaired from the source, which is never changed.")}
              checked={plan.repair ?? false}
              onChange={({ target }) => set(["verify", "repair"], target.checked)}
            />
          </>
        )}
      </Section>
    </Stack>
  );
}
