// Pointer handlers of the canvas: select, move, curve, connect, pan and zoom.

import * as actions from "./actions.js";
import { panBy, toDiagram, zoomBy } from "./camera.js";
import { containsPoint, getCentre, getControlPoint, getDistance } from "./geometry.js";

const DRAG_THRESHOLD_PX = 4;
const SNAP_DISTANCE = 5;

export function createPointerHandlers(editor) {
  return {
    onpointerdown: (event) => handlePointerDown(editor, event),
    ondblclick: (event) => handleDoubleClick(editor, event),
    onwheel: (event) => handleWheel(editor, event),
  };
}

/** The first click of a double click can open the inspector under the pointer, which must not take the second. */
export function guardDoubleClicks(editor, signal) {
  let startedOnCanvas = false;
  const redirectEvent = (event) => {
    const isOnCanvas = Boolean(event.target.closest(".canvas"));
    if (event.type === "mousedown" && event.detail === 1) startedOnCanvas = isOnCanvas;
    if (event.detail < 2 || !startedOnCanvas || isOnCanvas) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "dblclick") handleDoubleClick(editor, event);
  };
  for (const type of ["mousedown", "click", "dblclick"]) {
    editor.root.addEventListener(type, redirectEvent, { capture: true, signal });
  }
}

/** For each canvas, the latest event of each pointer that is down, by pointer id. */
const activePointers = new WeakMap();

function handlePointerDown(editor, downEvent) {
  if (downEvent.button > 1) return;
  const canvas = downEvent.currentTarget;
  const pointers = (!downEvent.isPrimary && activePointers.get(canvas)) || new Map();
  activePointers.set(canvas, pointers.set(downEvent.pointerId, downEvent));
  canvas.setPointerCapture(downEvent.pointerId);
  canvas.onlostpointercapture = (event) => {
    if (event.target === canvas) pointers.delete(event.pointerId);
    if (!pointers.size) canvas.onpointermove = canvas.onpointerup = null;
  };
  if (pointers.size > 1) startPinch(editor, canvas, pointers);
  else startDrag(editor, canvas, pointers, downEvent);
}

/** A second finger abandons the first one's drag. The fingers then pan and zoom until all are lifted. */
function startPinch(editor, canvas, pointers) {
  const measureFingers = () => {
    const [a, b = a] = pointers.values();
    return { clientX: (a.x + b.x) / 2, clientY: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) || 1 };
  };
  editor.setState({ pendingEdge: null, dragPreview: null });
  canvas.onpointerup = null;
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = measureFingers();
    pointers.set(event.pointerId, event);
    const after = measureFingers();
    zoomBy(editor, after.span / before.span, toDiagram(editor, before));
    panBy(editor, after.clientX - before.clientX, after.clientY - before.clientY);
  };
}

function startDrag(editor, canvas, pointers, downEvent) {
  const id = downEvent.target.closest("[data-id]")?.dataset.id ?? null;
  const drag = createDrag(editor, downEvent, downEvent.button ? null : id);
  let dragging = false;
  canvas.onpointermove = (event) => {
    if (event.pointerId !== downEvent.pointerId) return;
    pointers.set(event.pointerId, event);
    dragging ||= Math.hypot(event.x - downEvent.x, event.y - downEvent.y) > DRAG_THRESHOLD_PX;
    if (dragging) drag.move(toDiagram(editor, event), event);
  };
  canvas.onpointerup = () => (dragging ? drag.drop?.() : editor.setState({ selection: id, toast: null }));
  canvas.onpointercancel = () => editor.setState({ pendingEdge: null, dragPreview: null });
}

function createDrag(editor, downEvent, id) {
  const node = actions.getNodes(editor).find((element) => element.id === id);
  const edge = actions.getEdges(editor).find((element) => element.id === id);
  const mark = downEvent.target.closest("[data-mark]")?.dataset.mark ?? (downEvent.shiftKey && "->");
  if (node && mark) return createEdgeDrag(editor, node, mark);
  if (node) return createNodeDrag(editor, node, toDiagram(editor, downEvent));
  return edge && edge.tail !== edge.head ? createCurveDrag(editor, edge) : createPanDrag(editor, downEvent);
}

function createPanDrag(editor, downEvent) {
  let lastEvent = downEvent;
  return {
    move(_, event) {
      panBy(editor, event.x - lastEvent.x, event.y - lastEvent.y);
      lastEvent = event;
    },
  };
}

function createNodeDrag(editor, node, origin) {
  const others = actions.getNodes(editor).filter((other) => other !== node);
  const snap = (value, axis) =>
    others.map((other) => getCentre(other)[axis]).find((position) => Math.abs(position - value) < SNAP_DISTANCE) ??
    value;
  let dragPreview;
  return {
    move(point) {
      const position = getCentre(node).map((start, axis) => snap(start + point[axis] - origin[axis], axis));
      dragPreview = { id: node.id, position };
      editor.setState({ dragPreview });
    },
    drop: () =>
      actions.commitDrag(editor, dragPreview, {
        kind: "move_node",
        node: node.name,
        position: dragPreview.position,
      }),
  };
}

function createCurveDrag(editor, edge) {
  const [tail, head] = [edge.tail, edge.head].map((name) => actions.findNode(editor, name));
  let dragPreview;
  return {
    move(point) {
      const position = getControlPoint(tail, head, point);
      dragPreview = {
        id: edge.id,
        position: getDistance(position, point) < SNAP_DISTANCE ? null : position,
      };
      editor.setState({ dragPreview });
    },
    drop: () =>
      actions.commitDrag(editor, dragPreview, {
        kind: "set_control_point",
        edge: actions.toEdgeTuple(edge),
        position: dragPreview.position,
      }),
  };
}

function createEdgeDrag(editor, tail, mark) {
  return {
    move(position) {
      const head = actions.getNodes(editor).findLast((node) => containsPoint(node, position, 8));
      editor.setState({ pendingEdge: { tail, mark, position, head }, selection: null });
    },
    drop() {
      const { position, head } = editor.state.pendingEdge;
      editor.setState({ pendingEdge: null });
      if (head && head.id !== tail.id) actions.addEdge(editor, tail.name, mark, head.name);
      else if (!containsPoint(tail, position, 30)) actions.promptForNode(editor, position, { tail: tail.name, mark });
    },
  };
}

// Pointer capture makes the canvas the event target, so use the selection from the first click.
function handleDoubleClick(editor, event) {
  const node = actions.getSelectedNode(editor);
  if (node) actions.promptForName(editor, node);
  else if (actions.getSelectedEdge(editor)) editor.findElement("[name=why]").focus();
  else actions.promptForNode(editor, toDiagram(editor, event));
}

function handleWheel(editor, event) {
  const pinching = event.ctrlKey || event.metaKey;
  // In a notebook, the wheel scrolls the page unless the editor has focus.
  if (!pinching && editor.host.embedded && !editor.findElement(":focus")) return;
  event.preventDefault();
  const step = Math.max(-20, Math.min(20, event.deltaY));
  if (pinching) zoomBy(editor, Math.exp(-step / 100), toDiagram(editor, event));
  else panBy(editor, -event.deltaX, -event.deltaY);
}
