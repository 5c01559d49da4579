// What the palette offers, and what adding it does.
import { useChooseConnections } from "../editor/ConnectionChoice";
import { useEditing } from "../editor/draft";
import { ALL_TABLES } from "../editor/rules";
import { useConnections } from "../endpoints/queries";
import { type Place } from "./graph";
import { useScene } from "./scene";
import { useTrial } from "./trial";

export const PIECE_TYPE = "application/x-calve-piece";

export type Piece = { is: "connection" | "lake"; id: number } | { is: "step"; kind: string } | { is: "lane" };

/** Without a place, a step goes after the chosen one, or else to the end of a lane. */
export function useAddPiece() {
  const { draft, set } = useEditing();
  const connections = useConnections().data!.items;
  const chooseConnections = useChooseConnections();
  const scene = useScene();
  const { allTables, table } = useTrial();
  const { graph, chosen } = scene;

  function addConnection(id: number) {
    scene.choose({ is: "source" });
    const used = Object.values(draft.sources ?? {});
    if (used.includes(id)) return;
    chooseConnections(
      connections.filter((connection) => connection.id === id),
      used.length > 0,
    );
  }

  function addLane() {
    const lanes = graph.lanes.filter(({ rule }) => rule !== undefined);
    const isFree = (pattern?: string) => pattern && !lanes.some(({ match }) => match.includes(pattern));
    const match = [[table, ...allTables].map((table) => table?.pattern).find(isFree) ?? ALL_TABLES];
    scene.save({ ...graph, lanes: [...lanes, { match, steps: [] }] }, { is: "lane", lane: lanes.length });
  }

  return (piece: Piece, place?: Place) => {
    if (piece.is === "lane") return addLane();
    if (piece.is === "step") {
      const lane = "lane" in chosen ? chosen.lane : 0;
      const index = chosen.is === "step" ? chosen.index + 1 : graph.lanes[lane]!.steps.length;
      return scene.add(scene.formOf(piece.kind)!, place ?? { lane, index });
    }
    if (piece.is === "connection") return addConnection(piece.id);
    set(["lake"], piece.id);
    scene.choose({ is: "target" });
  };
}
