// How uPlot draws our charts. It draws only numbers and times; titles and legends are React's.
import { alpha, type MantineTheme } from "@mantine/core";
import type uPlot from "uplot";

import type { Schemas } from "../api/client";
import { language } from "../i18n";

export interface Line {
  field: Exclude<keyof Schemas["Sample"], "time">;
  label?: string;
  color?: "glacier" | "violet" | "pink";
}

export interface Plot {
  title: string;
  lines: Line[];
  format: (value: number | null | undefined) => string;
  isBytes?: boolean;
  /** Not every sample has a value, so the line goes on across those without. */
  isSparse?: boolean;
}

/** Times are in seconds. A null sample is a gap, when the task did not run. */
export interface Timeline {
  times: number[];
  samples: (Schemas["Sample"] | null)[];
  range: [number, number];
}

export function valuesOf({ isSparse }: Plot, { field }: Line, { samples }: Timeline) {
  return samples.map((sample) => sample && (sample[field] ?? (isSparse ? undefined : null)));
}

export function colorOf({ color = "glacier" }: Line, theme: MantineTheme, isDark: boolean): string {
  return theme.colors[color]![isDark ? 4 : 6];
}

const POWERS_OF_TWO = Array.from({ length: 56 }, (_, power) => 2 ** power);
/** From a quarter of a minute to ten days. */
const TIME_STEPS = [0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 240, 480, 1440, 2880, 7200, 14400].map(
  (span) => span * 60,
);
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const days = new Intl.DateTimeFormat(language, { month: "short", day: "numeric" });
const minutes = new Intl.DateTimeFormat(language, clock);
const seconds = new Intl.DateTimeFormat(language, { ...clock, second: "2-digit" });

function timeLabel(time: number, step: number) {
  const date = new Date(time * 1000);
  const isMidnight = date.getHours() + date.getMinutes() === 0;
  return (step < 60 ? seconds : step >= 86400 || isMidnight ? days : minutes).format(date);
}

const VALUE_AXIS_WIDTH = 56;

/** Labels are chosen before the chart is laid out, so its elements still have their former sizes. */
function hasRoomAfter({ scales, width }: uPlot, time: number) {
  const { min = 0, max = 0 } = scales.x ?? {};
  return ((max - time) / (max - min)) * (width - VALUE_AXIS_WIDTH) >= 20;
}

/** A value between two gaps has no line, so it gets a dot. */
function loneValues(chart: uPlot, series: number) {
  const values = Array.from(chart.data[series] ?? []);
  const known = values.flatMap((value, index) => (value === undefined ? [] : [{ value, index }]));
  return known.flatMap(({ value, index }, at) =>
    value !== null && known[at - 1]?.value == null && known[at + 1]?.value == null ? [index] : [],
  );
}

export function optionsOf(plot: Plot, theme: MantineTheme, isDark: boolean): Omit<uPlot.Options, "width" | "height"> {
  const axis = {
    font: `11px ${theme.fontFamily}`,
    stroke: isDark ? theme.colors.dark[2] : theme.colors.gray[7],
    ticks: { show: false },
  };
  const grid = { stroke: isDark ? theme.colors.dark[5] : theme.colors.gray[2], width: 1 };
  return {
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, setScale: false }, sync: { key: "task" }, points: { size: 7 } },
    scales: { y: { range: (_chart, _least, most) => [0, most > 0 ? most * 1.15 : 1] } },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 24,
        space: 64,
        incrs: TIME_STEPS,
        values: (chart, times, _axis, _space, step) =>
          times.map((time) => (hasRoomAfter(chart, time) ? timeLabel(time, step) : "")),
      },
      {
        ...axis,
        grid,
        size: VALUE_AXIS_WIDTH,
        space: 26,
        ...(plot.isBytes && { incrs: POWERS_OF_TWO }),
        values: (_chart, values) => values.map((value) => (value ? plot.format(value) : "0")),
      },
    ],
    series: [
      {},
      ...plot.lines.map((line): uPlot.Series => {
        const stroke = colorOf(line, theme, isDark);
        return {
          stroke,
          width: 1.75,
          fill: alpha(stroke, plot.lines.length > 1 ? 0.05 : 0.1),
          points: { show: false, size: 5, fill: stroke, filter: loneValues },
        };
      }),
    ],
  };
}
