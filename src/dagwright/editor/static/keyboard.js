// Keyboard handlers. Unmodified keys act only on the canvas, so they do not interfere with typing.

import * as actions from "./actions.js";
import { fitView, panBy, panIntoView, zoomBy } from "./camera.js";
import { saveDiagram } from "./files.js";
import { getCentre } from "./geometry.js";
import { toggleText } from "./text.js";

const DIRECTIONS = {
  arrowleft: [-1, 0],
  arrowright: [1, 0],
  arrowup: [0, -1],
  arrowdown: [0, 1],
};
const MOVE_STEP = 10;

export const showHelp = (editor) => editor.findElement("dialog").showModal();

export const toggleSidebar = (editor) => editor.setState({ sidebarOpen: !editor.state.sidebarOpen });

export function handleEditorKey(editor, event) {
  const key = event.key.toLowerCase();
  if (key === "escape" && !event.target.closest("dialog")) actions.focusCanvas(editor);
  if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
  // An input has native undo for its text, which is not yet in `doc`.
  const handlesUndo = !event.target.matches("input");
  if (key === "s" && editor.state.file?.savable) {
    if (!handlesUndo) actions.focusCanvas(editor);
    saveDiagram(editor);
  } else if (handlesUndo && (key === "y" || (key === "z" && event.shiftKey))) editor.redo();
  else if (handlesUndo && key === "z") editor.undo();
  else return;
  event.preventDefault();
  event.stopPropagation();
}

export function handleCanvasKey(editor, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const [node, edge] = [actions.getSelectedNode(editor), actions.getSelectedEdge(editor)];
  const commands = {
    ...getGeneralCommands(editor),
    ...(node && getNodeCommands(editor, node, event.shiftKey)),
    ...(edge && getEdgeCommands(editor, edge)),
  };
  if (key in DIRECTIONS) handleArrowKey(editor, node, DIRECTIONS[key], event.shiftKey);
  else if (key in commands) commands[key]();
  else return;
  event.preventDefault();
}

function getGeneralCommands(editor) {
  return {
    n: () => actions.promptForNode(editor),
    l: () => actions.applyAutoLayout(editor),
    t: () => toggleText(editor),
    p: () => toggleSidebar(editor),
    "/": () => actions.promptForSearch(editor),
    "?": () => showHelp(editor),
    "+": () => zoomBy(editor, 1.2),
    "=": () => zoomBy(editor, 1.2),
    "-": () => zoomBy(editor, 1 / 1.2),
    0: () => fitView(editor),
    ".": () => cycleSelection(editor, 1),
    ",": () => cycleSelection(editor, -1),
    escape: () => editor.setState({ selection: null, toast: null }),
    delete: () => actions.removeSelection(editor),
    backspace: () => actions.removeSelection(editor),
  };
}

function getNodeCommands(editor, node, shiftKey) {
  const toggles = actions.ROLES.map(({ key, role }) => [key, () => actions.toggleRole(editor, node, role, shiftKey)]);
  return {
    ...Object.fromEntries(toggles),
    enter: () => actions.promptForName(editor, node),
    a: () => actions.promptForHead(editor, node, "->"),
    h: () => actions.promptForHead(editor, node, "<->"),
  };
}

function getEdgeCommands(editor, edge) {
  return {
    r: () => actions.reverseEdge(editor, edge),
    enter: () => editor.findElement("[name=why]").focus(),
  };
}

/** Move the selection by `offset`, in an order where each node precedes its outgoing edges. */
function cycleSelection(editor, offset) {
  const getOutEdges = (node) => actions.getEdges(editor).filter((edge) => edge.tail === node.name);
  const elements = actions.getNodes(editor).flatMap((node) => [node, ...getOutEdges(node)]);
  const index = elements.findIndex((element) => element.id === editor.state.selection);
  const next = elements.at(index < 0 ? Math.min(offset, 0) : (index + offset) % elements.length);
  if (!next) return;
  editor.setState({ selection: next.id });
  panIntoView(editor, getCentre(actions.findNode(editor, next.name ?? next.tail)));
}

function handleArrowKey(editor, node, [dx, dy], shiftKey) {
  if (shiftKey && node) {
    const { dragPreview } = editor.state;
    const [x, y] = dragPreview?.id === node.id ? dragPreview.position : getCentre(node);
    const position = [x + MOVE_STEP * dx, y + MOVE_STEP * dy];
    actions.commitDrag(editor, { id: node.id, position }, { kind: "move_node", node: node.name, position });
  } else if (shiftKey) {
    panBy(editor, -4 * MOVE_STEP * dx, -4 * MOVE_STEP * dy);
  } else if (node) {
    const getForward = (other) => (other.x - node.x) * dx + (other.y - node.y) * dy;
    const getLateral = (other) => Math.abs((other.x - node.x) * dy - (other.y - node.y) * dx);
    const getCost = (other) => getForward(other) + 2 * getLateral(other);
    const candidates = actions.getNodes(editor).filter((other) => getForward(other) > 0);
    actions.selectNode(editor, candidates.sort((a, b) => getCost(a) - getCost(b))[0]?.name);
  } else {
    actions.selectNode(editor, actions.getSelectedEdge(editor)?.tail ?? actions.getNodes(editor)[0]?.name);
  }
}
