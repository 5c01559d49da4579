// The wizard's view of `tables`. It changes one key of one rule at a time, so all else stays as it was written.
import type { Tree } from "./draft";
import { isSame, isTree, listOf, orNothing, textOf, valueAt, withValue } from "./tree";

export const ALL_TABLES = "*.*";

export const rulesOf = (definition: Tree) => (Array.isArray(definition.tables) ? (definition.tables as Tree[]) : []);
export const matchOf = (rule: unknown) => listOf(valueAt(rule, "match"));
export const isLogical = (rule: unknown) => valueAt(rule, "merge_into") !== undefined;
const keyOf = (patterns: string[]) => JSON.stringify([...new Set(patterns)].sort());
export const hasMatch = (rule: unknown, patterns: string[]) => keyOf(matchOf(rule)) === keyOf(patterns);
export const combinedMatch = (rules: Tree[]) => [...new Set(rules.flatMap(matchOf))];
export const shardsOf = (rules: Tree[]) => combinedMatch(rules.filter(isLogical));
export const isForAll = (rule: unknown) => isSame(matchOf(rule), [ALL_TABLES]);

/** A rule that says nothing is left out. With the index -1 it is a new last one. */
export function withRule(rules: Tree[], index: number, rule: Tree): Tree[] | undefined {
  const kept = Object.keys(rule).some((key) => key !== "match") ? [rule] : [];
  return orNothing(rules.toSpliced(index < 0 ? rules.length : index, 1, ...kept));
}

/** The rule that has the last word on this key for every table, or -1. */
export function indexOfShared(rules: Tree[], key: string) {
  return rules.findLastIndex((rule) => isForAll(rule) && key in rule);
}

/** A new setting for every table goes first, so that those for some tables still win. */
export function withShared(rules: Tree[], key: string, value: unknown) {
  const found = indexOfShared(rules, key);
  const all = found >= 0 || (isForAll(rules[0]) && !isLogical(rules[0])) ? rules : [{ match: ALL_TABLES }, ...rules];
  const index = Math.max(found, 0);
  return withRule(all, index, withValue(all[index], [key], value) as Tree);
}

/** What the drawer edits of a table's own rule. Columns go by the names that they have before `rename`. */
export interface Shape {
  drop: string[];
  rename: Map<string, string>;
  types: Map<string, string>;
  key?: string[];
  partitions?: string[];
}

export const GENERATED: Shape = { drop: [], rename: new Map(), types: new Map() };

const pairsOf = (map: unknown) =>
  Object.entries(isTree(map) ? map : {}).map(([name, value]) => [name, textOf(value)] as const);

/** A `drop` and a `rename` at the end of its steps are the drawer's. */
function splitSteps(rule: Tree) {
  const steps = Array.isArray(rule.steps) ? [...(rule.steps as unknown[])] : [];
  const take = (kind: string) => (valueAt(steps.at(-1), kind) ? valueAt(steps.pop(), kind) : undefined);
  const rename = new Map(pairsOf(take("rename")));
  return { rename, drop: listOf(take("drop")), steps };
}

export function shapeOf(rule: Tree): Shape {
  const { rename, drop } = splitSteps(rule);
  const origins = new Map([...rename].map(([from, to]) => [to, from]));
  const originOf = (name: string) => origins.get(name) ?? name;
  return {
    drop,
    rename,
    types: new Map(pairsOf(rule.types).map(([name, type]) => [originOf(name), type])),
    key: rule.key === undefined ? undefined : listOf(rule.key).map(originOf),
    partitions: rule.partition_by === undefined ? undefined : listOf(rule.partition_by),
  };
}

export function withShape(rule: Tree, shape: Shape): Tree {
  const nameOf = (column: string) => shape.rename.get(column) || column;
  const inUse = (map: Map<string, string>) => [...map].filter(([column, text]) => text && !shape.drop.includes(column));
  const renamed = inUse(shape.rename).filter(([from, to]) => from !== to);
  const typed = inUse(shape.types).map(([column, type]) => [nameOf(column), type] as const);
  const { steps } = splitSteps(rule);
  if (shape.drop.length) steps.push({ drop: shape.drop });
  if (renamed.length) steps.push({ rename: Object.fromEntries(renamed) });
  const changed = {
    ...rule,
    key: shape.key?.map(nameOf),
    types: typed.length ? Object.fromEntries(typed) : undefined,
    partition_by: shape.partitions,
    steps: orNothing(steps),
  };
  return Object.fromEntries(Object.entries(changed).filter(([, value]) => value !== undefined));
}
