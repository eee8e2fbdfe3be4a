// Panning and zooming. Screen position = diagram position * `zoom` + (`x`, `y`).

const [MIN_ZOOM, MAX_ZOOM, MAX_FIT_ZOOM] = [0.1, 5, 1.6];
/** At this zoom a label is 9 px high. */
const MIN_LEGIBLE_ZOOM = 9 / 11;
// The toolbars and the inspector overlay these margins.
const MARGIN = { side: 44, top: 76, bottom: 150 };

const getCanvasRect = (editor) => editor.findElement(".canvas").getBoundingClientRect();
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function toDiagram(editor, event) {
  const { left, top } = getCanvasRect(editor);
  const { x, y, zoom } = editor.state.camera;
  return [(event.clientX - left - x) / zoom, (event.clientY - top - y) / zoom];
}

export function toScreen({ x, y, zoom }, point) {
  return [x + zoom * point[0], y + zoom * point[1]];
}

export function getViewCentre(editor) {
  const { left, top, width, height } = getCanvasRect(editor);
  return toDiagram(editor, { clientX: left + width / 2, clientY: top + height * 0.42 });
}

export function panBy(editor, dx, dy) {
  const { x, y, zoom } = editor.state.camera;
  editor.setState({ camera: { x: x + dx, y: y + dy, zoom } });
}

export function zoomBy(editor, factor, anchor = getViewCentre(editor)) {
  const { camera } = editor.state;
  const [x, y] = toScreen(camera, anchor);
  const zoom = clamp(camera.zoom * factor, MIN_ZOOM, MAX_ZOOM);
  editor.setState({ camera: { x: x - zoom * anchor[0], y: y - zoom * anchor[1], zoom } });
}

/** Fit the diagram, or as much of it as is legible, around the exposure. */
export function fitLegibly(editor) {
  fitView(editor);
  const { camera, view } = editor.state;
  const nodes = view?.graph.nodes ?? [];
  if (!nodes.length || camera.zoom >= MIN_LEGIBLE_ZOOM) return;
  const exposure = nodes.find((node) => node.roles.includes("exposure")) ?? nodes[0];
  zoomBy(editor, MIN_LEGIBLE_ZOOM / camera.zoom, [exposure.x, exposure.y]);
  panIntoView(editor, [exposure.x, exposure.y]);
}

export function fitView(editor) {
  const nodes = editor.state.view?.graph.nodes ?? [];
  const { width, height } = getCanvasRect(editor);
  if (!nodes.length || !width) return;
  const xs = nodes.flatMap((node) => [node.x - node.width / 2, node.x + node.width / 2]);
  const ys = nodes.flatMap((node) => [node.y - node.height, node.y + node.height]);
  const [left, right] = [Math.min(...xs), Math.max(...xs)];
  const [top, bottom] = [Math.min(...ys), Math.max(...ys)];
  // A diagram that is too tall also uses the margin reserved for the inspector.
  const freeHeight = height - MARGIN.top - MARGIN.bottom;
  const fitHeight = bottom - top > freeHeight ? height - MARGIN.top - MARGIN.side : freeHeight;
  const fitZoom = Math.min((width - 2 * MARGIN.side) / (right - left), fitHeight / (bottom - top));
  const zoom = clamp(fitZoom, MIN_ZOOM, MAX_FIT_ZOOM);
  const x = (width - zoom * (left + right)) / 2;
  editor.setState({ camera: { x, y: MARGIN.top + (fitHeight - zoom * (top + bottom)) / 2, zoom } });
}

/** Pan by the minimum offset that makes `point` visible, with the node that is there, if given. */
export function panIntoView(editor, point, node) {
  const { width, height } = getCanvasRect(editor);
  const [x, y] = toScreen(editor.state.camera, point);
  const getOffset = (value, low, high) => clamp(value, low, high) - value;
  const marginX = node ? Math.min((editor.state.camera.zoom * node.width) / 2 + 8, width / 2) : 2 * MARGIN.side;
  panBy(editor, getOffset(x, marginX, width - marginX), getOffset(y, MARGIN.top, height - MARGIN.bottom));
}

/** Fit the view if any node is outside it. */
export function fitIfClipped(editor) {
  const { width, height } = getCanvasRect(editor);
  const isOutside = (node) => {
    const [x, y] = toScreen(editor.state.camera, [node.x, node.y]);
    return x < MARGIN.side || x > width - MARGIN.side || y < MARGIN.side || y > height - MARGIN.side;
  };
  if (editor.state.view?.graph.nodes.some(isOutside)) fitLegibly(editor);
}

/** After a change that moves several nodes, such as undoing a layout, bring them back into view. */
export function subscribeCamera(editor) {
  let previous = new Map();
  editor.subscribe(() => {
    const nodes = editor.state.view?.graph.nodes ?? [];
    const hasMoved = ({ id, x, y }) =>
      previous.has(id) && Math.hypot(previous.get(id).x - x, previous.get(id).y - y) > 1;
    const [movedCount, added] = [nodes.filter(hasMoved).length, nodes.filter(({ id }) => !previous.has(id))];
    previous = new Map(nodes.map((node) => [node.id, node]));
    if (movedCount > 1 || added.length > 1) fitIfClipped(editor);
    else if (added.length) panIntoView(editor, [added[0].x, added[0].y], added[0]);
  });
}
