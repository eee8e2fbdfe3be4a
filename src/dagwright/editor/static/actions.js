// Editing actions, shared by the pointer, keyboard and button handlers.

import { fitLegibly, getViewCentre, panIntoView } from "./camera.js";
import { containsPoint, getCentre } from "./geometry.js";

export const ROLES = [
  { role: "exposure", key: "e", label: "Exposure", hint: "The cause under study" },
  { role: "outcome", key: "o", label: "Outcome", hint: "The variable that it may affect" },
  { role: "adjusted", key: "c", label: "Adjusted", hint: "Controlled for in the analysis" },
  { role: "held", key: "f", label: "Held fixed", hint: "A mediator, for a direct effect" },
  { role: "latent", key: "u", label: "Unmeasured", hint: "Not in the data" },
  { role: "selected", key: "s", label: "Selected", hint: "The sample has only one value of it" },
];

const getGraph = (editor) => editor.state.view?.graph ?? { nodes: [], edges: [] };

export const getNodes = (editor) => getGraph(editor).nodes;
export const getEdges = (editor) => getGraph(editor).edges;
export const findNode = (editor, name) => getNodes(editor).find((node) => node.name === name);
export const getSelectedNode = (editor) => getNodes(editor).find(isSelected(editor));
export const getSelectedEdge = (editor) => getEdges(editor).find(isSelected(editor));
export const toEdgeTuple = ({ tail, mark, head, lag }) => [tail, mark, head, lag];
export const focusCanvas = (editor) => editor.findElement(".canvas").focus({ preventScroll: true });

const isSelected = (editor) => (element) => element.id === editor.state.selection;

export function selectNode(editor, name) {
  const node = findNode(editor, name);
  if (!node) return;
  editor.setState({ selection: node.id });
  panIntoView(editor, getCentre(node));
}

export function promptForNode(editor, position = findFreePosition(editor), edge = null) {
  const submit = (name) => editor.applyChange({ kind: "add_node", name, position, edge }, { select: true });
  editor.setState({ selection: null, prompt: { label: "Name the variable", position, submit } });
}

export function promptForName(editor, node) {
  const submit = (name) => renameNode(editor, node, name);
  editor.setState({
    prompt: { label: "New name", position: getCentre(node), value: node.name, submit },
  });
}

export function promptForHead(editor, node, mark) {
  const label = mark === "->" ? "Arrow to…" : "Confounded with…";
  const submit = async (head) => {
    const edge = { tail: node.name, mark };
    if (findNode(editor, head)) await addEdge(editor, node.name, mark, head);
    else await editor.applyChange({ kind: "add_node", name: head, position: null, edge });
  };
  editor.setState({
    prompt: { label, position: [node.x, node.y + 34], submit, suggestNodes: true },
  });
}

export function promptForSearch(editor) {
  const submit = (name) =>
    findNode(editor, name) ? selectNode(editor, name) : editor.showToast(`No variable is named ${name}.`);
  editor.setState({
    prompt: { label: "Go to…", position: getViewCentre(editor), submit, suggestNodes: true },
  });
}

export function renameNode(editor, node, name) {
  return editor.applyChange({ kind: "rename_node", node: node.name, name }, { select: true });
}

export function addEdge(editor, tail, mark, head) {
  return editor.applyChange({ kind: "add_edge", edge: [tail, mark, head, 0] });
}

export function toggleRole(editor, node, role, additive) {
  return editor.applyChange({ kind: "toggle_role", node: node.name, role, additive });
}

export function reverseEdge(editor, edge) {
  return editor.applyChange({ kind: "reverse_edge", edge: toEdgeTuple(edge) }, { select: true });
}

export function removeSelection(editor) {
  const [node, edge] = [getSelectedNode(editor), getSelectedEdge(editor)];
  if (node) editor.applyChange({ kind: "remove_node", node: node.name });
  if (edge) editor.applyChange({ kind: "remove_edge", edge: toEdgeTuple(edge) });
  focusCanvas(editor);
}

/** Preview a node's position or an edge's control point until Python has applied `change`. */
export async function commitDrag(editor, dragPreview, change) {
  editor.setState({ dragPreview, pendingEdge: null });
  await editor.applyChange(change);
  if (editor.state.dragPreview === dragPreview) editor.setState({ dragPreview: null });
}

export async function applyAutoLayout(editor) {
  if (await editor.applyChange({ kind: "auto_layout" })) fitLegibly(editor);
}

function findFreePosition(editor) {
  const [x, y] = getViewCentre(editor);
  for (let index = 0; ; index++) {
    // A Fermat spiral at the golden angle samples the plane uniformly.
    const [radius, angle] = [40 * Math.sqrt(index), 2.4 * index];
    const position = [x + 1.5 * radius * Math.cos(angle), y + radius * Math.sin(angle)];
    if (!getNodes(editor).some((node) => containsPoint(node, position, 56))) return position;
  }
}
