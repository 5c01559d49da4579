// What a target table has for itself in `tables`, found by the rules that a preview says match it.
import type { Tree } from "./draft";
import type { PreviewTable } from "./queries";
import { combinedMatch, hasMatch, isLogical, withRule } from "./rules";
import { listOf, withKey } from "./tree";

/** Places are those in `tables`, and -1 stands for a new last rule. */
export interface OwnRule {
  /** Its settings and its steps, as one rule. */
  rule: Tree;
  place: number;
  /** Steps run in the order of the rules, so those of the drawer must be in the last rule that has any. */
  stepsPlace: number;
  /** How many other source tables it applies to. */
  others: number;
}

const placesOf = (tables: PreviewTable[]) => [...new Set(tables.flatMap(({ rules }) => rules))].sort((a, b) => a - b);
const hasSettings = (rule: Tree = {}) => Object.keys(rule).some((key) => key !== "match" && key !== "steps");
const inAnySchema = ({ pattern }: PreviewTable) => pattern.replace(/^("[^"]*"|[^."])*/, "*");

function ownRuleOf(rules: Tree[], matching: number[], match: string[], merger?: number) {
  const own = matching.filter((index) => hasMatch(rules[index], match));
  const place =
    own.find((index) => index === merger) ?? own.findLast((index) => hasSettings(rules[index])) ?? own.at(-1) ?? -1;
  const last = matching.findLast((index) => listOf(rules[index]?.steps).length > 0) ?? -1;
  const stepsPlace = own.includes(last) ? last : last < place ? place : -1;
  const settings = rules[place] ?? { match: match.length === 1 ? match[0] : match };
  return { rule: withKey(settings, "steps", rules[stepsPlace]?.steps), place, stepsPlace };
}

/** It is found by patterns, never by today's shards, so that it holds for those that come later. */
function logicalRuleOf(rules: Tree[], tables: PreviewTable[], target: string | null): OwnRule {
  const isShard = (table: PreviewTable) => table.merged && table.target === target;
  const shards = tables.filter(isShard);
  const rest = tables.filter((table) => !isShard(table) && table.action !== "remove");
  const mergers = [
    ...new Set(shards.flatMap((shard) => shard.rules.findLast((index) => isLogical(rules[index])) ?? [])),
  ];
  const others = rest.filter((table) => table.rules.some((index) => mergers.includes(index))).length;
  // One rule can make many logical tables, as with shop.{table}. Then only the name tells this one's shards.
  const names = new Set(shards.map(inAnySchema));
  if (others && names.size === 1 && !rest.some((table) => names.has(inAnySchema(table))))
    return { ...ownRuleOf(rules, placesOf(shards), [...names]), others: 0 };
  const match = combinedMatch(mergers.map((index) => rules[index]!));
  return { ...ownRuleOf(rules, placesOf(shards), match, mergers.length === 1 ? mergers[0] : undefined), others };
}

/** `tables` is the whole preview of a definition with these rules. */
export function findOwnRule(rules: Tree[], tables: PreviewTable[], table: PreviewTable): OwnRule {
  if (table.merged) return logicalRuleOf(rules, tables, table.target);
  return { ...ownRuleOf(rules, table.rules, [table.pattern]), others: 0 };
}

export function withOwnRule(rules: Tree[], { place, stepsPlace }: OwnRule, rule: Tree) {
  if (place === stepsPlace) return withRule(rules, place, rule);
  const parts = [
    [place, withKey(rule, "steps", rules[place]!.steps)],
    [stepsPlace, withKey(rules[stepsPlace] ?? { match: rule.match }, "steps", rule.steps)],
  ] as const;
  // The later one goes first, since a rule that is left out moves those after it.
  const [first, second] = stepsPlace >= 0 && stepsPlace < place ? parts : [parts[1], parts[0]];
  return withRule(withRule(rules, ...first) ?? [], ...second);
}
