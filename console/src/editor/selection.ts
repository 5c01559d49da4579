// Which of the source's tables the draft takes.
import type { Tree } from "./draft";
import { combinedMatch, hasMatch, isForAll, isLogical, matchOf, rulesOf, shardsOf } from "./rules";
import { isTree, listOf, orNothing, valueAt, withKey } from "./tree";

export const includedOf = (definition: Tree) => listOf(valueAt(definition, "source", "include"));
export const excludedOf = (definition: Tree) => listOf(valueAt(definition, "source", "exclude"));

const takesAll = (definition: Tree) => valueAt(definition, "source", "include") === undefined;

/** The selection in two parts: the patterns of logical tables, and the rest. */
export function selectionOf(definition: Tree) {
  const included = includedOf(definition);
  const shards = shardsOf(rulesOf(definition)).filter((pattern) => takesAll(definition) || included.includes(pattern));
  const places = new Set(shards.map((pattern) => included.indexOf(pattern)));
  return { shards, others: included.filter((_, index) => !places.has(index)) };
}

/** Selects these beside the logical tables. Undefined selects all tables. */
export function withOthers(definition: Tree, others: string[] | undefined) {
  return withKey(definition, "source.include", others && [...selectionOf(definition).shards, ...others]);
}

/** Other rules, with the patterns of their logical tables selected in place of those of the old ones. */
export function withLogicalTables(definition: Tree, rules: Tree[]) {
  const changed = withKey(definition, "tables", orNothing(rules));
  if (takesAll(definition)) return changed;
  const { shards, others } = selectionOf(definition);
  const old = shardsOf(rulesOf(definition));
  const selected = shardsOf(rules).filter((pattern) => shards.includes(pattern) || !old.includes(pattern));
  return withKey(changed, "source.include", [...new Set([...selected, ...others])]);
}

/** Gives a logical table other shards. Its settings and steps in rules of their own go with it. */
export function withShards(definition: Tree, place: number, match: string[]) {
  const rules = rulesOf(definition);
  const old = rules[place]!;
  const partners = rules.filter((rule) => rule !== old && rule.merge_into === old.merge_into);
  const changed = rules.map((rule) => {
    if (rule !== old && (isLogical(rule) || isForAll(rule))) return rule;
    if (hasMatch(rule, matchOf(old))) return { ...rule, match };
    const isOfAll = hasMatch(rule, combinedMatch([old, ...partners]));
    return isOfAll ? { ...rule, match: combinedMatch([{ match }, ...partners]) } : rule;
  });
  return withLogicalTables(definition, changed);
}

/** A definition with just those keys of `source` that decide what a listing holds. */
export function listingOf(definition: Tree, keys: string[]): Tree {
  const source = Object.entries(isTree(definition.source) ? definition.source : {});
  return { source: Object.fromEntries(source.filter(([key]) => keys.includes(`source.${key}`))) };
}

/** A rule may name a table that is not synced only if that is excluded. So one that is put back finds its rule again. */
export function withPicked(definition: Tree, picked: string[], known: Set<string>): Tree {
  const isPicked = new Set(picked);
  const wasPicked = new Set(includedOf(definition));
  // A table that has never been ticked may yet be selected by a pattern beside the ticks.
  const hasPatterns = picked.some((pattern) => !known.has(pattern));
  const ruled = rulesOf(definition)
    .flatMap(matchOf)
    .filter((pattern) => known.has(pattern) && (!hasPatterns || wasPicked.has(pattern)));
  const excluded = [...new Set([...excludedOf(definition), ...ruled])].filter((pattern) => !isPicked.has(pattern));
  return withKey(withKey(definition, "source.include", picked), "source.exclude", orNothing(excluded));
}

export function withLeftOut(definition: Tree, patterns: string[]): Tree {
  const included = includedOf(definition).filter((pattern) => !patterns.includes(pattern));
  const changed = withKey(definition, "source.exclude", [...excludedOf(definition), ...patterns]);
  return included.length ? withKey(changed, "source.include", included) : changed;
}
