// Render the diagram as SVG.

import { getIconPath } from "./components.js";
import { h, memoizeElement } from "./dom.js";
import { buildOutline, routeEdge } from "./geometry.js";
import { createPointerHandlers } from "./gestures.js";
import { getCurrentResult } from "./jobs.js";
import { handleCanvasKey } from "./keyboard.js";

const MAX_FAILURES = 20;
const LINE_HEIGHT = 13;
const HANDLES = [
  { mark: "->", icon: "arrow", side: 1, hint: "Drag to draw an arrow" },
  { mark: "<->", icon: "bidirected", side: -1, hint: "Drag to draw an unmeasured confounder" },
];
const EMPTY_GRAPH = { nodes: [], edges: [] };
const sceneCache = new WeakMap();

export function renderCanvas(editor) {
  const { view, camera, dragPreview, toast, pendingEdge, selection, parseError } = editor.state;
  const scene = buildScene(editor, view?.graph ?? EMPTY_GRAPH, dragPreview);
  const highlight = toast?.cycle ?? editor.state.highlight;
  const getFlags = (item, isHighlighted) => ({
    "is-selected": item.id === selection || item.id === pendingEdge?.head?.id,
    highlighted: isHighlighted,
  });
  return h(
    "svg.canvas",
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Diagram. Press the question mark for keyboard shortcuts.",
      class: {
        "has-highlight": highlight,
        cycle: toast?.cycle,
        connecting: pendingEdge,
        disabled: parseError,
      },
      onkeydown: (event) => handleCanvasKey(editor, event),
      ...createPointerHandlers(editor),
    },
    h(
      "g",
      { transform: `translate(${camera.x} ${camera.y}) scale(${camera.zoom})` },
      h("g", null, renderFailures(editor, scene, highlight)),
      h(
        "g",
        null,
        scene.edges.map((edge) =>
          memoizeElement("g", renderEdge, edge, getFlags(edge, highlight?.edges?.includes(edge.id))),
        ),
      ),
      h(
        "g",
        null,
        scene.nodes.map((node) =>
          memoizeElement("g", renderNode, node, getFlags(node, highlight?.nodes.includes(node.name))),
        ),
      ),
      pendingEdge && renderPendingEdge(pendingEdge),
      toast?.cycle && renderRejectedEdge(scene, toast.cycle.nodes),
    ),
  );
}

/** Return `graph` with its edges routed and `dragPreview` applied. */
function buildScene(editor, graph, dragPreview) {
  const cached = sceneCache.get(editor);
  if (cached?.graph === graph && cached.dragPreview === dragPreview) return cached;
  const nodes = graph.nodes.map((node) =>
    node.id === dragPreview?.id ? { ...node, x: dragPreview.position[0], y: dragPreview.position[1] } : node,
  );
  const nodesByName = new Map(nodes.map((node) => [node.name, node]));
  // A cached route is valid until its endpoints change or any node is dropped at a new position.
  const layoutKey = String(graph.nodes.map((node) => [node.x, node.y]).sort());
  const cachedRoutes = cached?.layoutKey === layoutKey ? cached.routes : new Map();
  const routes = new Map();
  const getBox = (node) => [node.x, node.y, node.width, node.height, node.shape];
  const edges = graph.edges.map((original) => {
    const edge = original.id === dragPreview?.id ? { ...original, control_point: dragPreview.position } : original;
    const [tail, head] = [nodesByName.get(edge.tail), nodesByName.get(edge.head)];
    const key = `${edge.id} ${edge.control_point} ${getBox(tail)} ${getBox(head)}`;
    routes.set(key, cachedRoutes.get(key) ?? routeEdge(tail, head, edge, nodes));
    return { ...edge, ...routes.get(key) };
  });
  sceneCache.set(editor, { graph, dragPreview, layoutKey, routes, nodes, nodesByName, edges });
  return sceneCache.get(editor);
}

function renderNode(node, flags) {
  const roles = Object.fromEntries(node.roles.map((role) => [role, true]));
  const offsetX = node.shape === "tag" ? -node.height / 10 : 0;
  const top = (LINE_HEIGHT * (1 - node.lines.length)) / 2 - (node.caption ? 4.5 : 0);
  const bottom = top + LINE_HEIGHT * node.lines.length - 2;
  return h(
    "g.node",
    {
      class: { ...roles, ...flags },
      transform: `translate(${node.x} ${node.y})`,
      "data-id": node.id,
      "data-name": node.name,
    },
    h("path.selection-outline", { d: buildOutline(node, 4) }),
    h("path.body", { d: buildOutline(node) }),
    (roles.outcome || roles.selected) && h("path.inner", { d: buildOutline(node, -2.4) }),
    node.lines.map((line, index) => h("text", { x: offsetX, y: top + LINE_HEIGHT * index }, line)),
    node.caption && h("text.caption", { x: offsetX, y: bottom }, node.caption),
    HANDLES.map(({ mark, icon, side, hint }) =>
      h(
        "g.handle",
        { "data-mark": mark, transform: `translate(${side * (node.width / 2 + 9)} 0)` },
        h("title", null, hint),
        h("circle.hit-area", { r: 11 }),
        h("circle", { r: 6.5 }),
        h("path", { d: getIconPath(icon), transform: "scale(.55) translate(-8 -8)" }),
      ),
    ),
  );
}

function renderEdge(edge, flags) {
  const { causal, biasing, lag, why, line, midpoint } = edge;
  const caption = [edge.label, lag && `lag ${lag}`].filter(Boolean).join(", ");
  return h(
    "g.edge",
    {
      class: { causal, biasing, lagged: lag, bidirected: edge.mark === "<->", ...flags },
      "data-id": edge.id,
      "data-name": `${edge.tail} ${edge.mark} ${edge.head}`,
    },
    why && h("title", null, why),
    h("path.selection-outline", { d: line }),
    h("path.line", { d: line }),
    causal && biasing && h("path.biasing-line", { d: line }),
    h("path.head", { d: edge.arrowheads }),
    why && h("circle.reason", { cx: midpoint[0], cy: midpoint[1], r: 2.4 }),
    caption && h("text", { x: midpoint[0], y: midpoint[1] - 8 }, caption),
  );
}

function renderOverlayEdge(kind, { line, arrowheads }) {
  return h(`g.edge.${kind}`, null, h("path.line", { d: line }), h("path.head", { d: arrowheads }));
}

function renderPendingEdge({ tail, mark, position, head }) {
  const pointer = { x: position[0], y: position[1], width: 0, height: 0 };
  return head?.id !== tail.id && renderOverlayEdge("pending", routeEdge(tail, head ?? pointer, { mark }, []));
}

function renderRejectedEdge({ nodesByName, nodes }, cycle) {
  const [tail, head] = [nodesByName.get(cycle.at(-1)), nodesByName.get(cycle[0])];
  return tail && head && renderOverlayEdge("rejected", routeEdge(tail, head, { lag: 1 }, nodes));
}

/** Omit failed tests between two isolated nodes, which would clutter an incomplete diagram. */
export function getVisibleFailures(editor) {
  const failed = getCurrentResult(editor, "falsify")?.failed ?? [];
  const edges = editor.state.view?.graph.edges ?? [];
  const connected = new Set(edges.flatMap((edge) => [edge.tail, edge.head]));
  const relevant = failed.filter((failure) => failure.nodes.some((name) => connected.has(name)));
  return relevant.slice(0, MAX_FAILURES);
}

/** Draw a dotted line for each implied independence that the data reject. */
function renderFailures(editor, { nodesByName, nodes }, highlight) {
  const failed = getCurrentResult(editor, "falsify")?.failed ?? [];
  const isHighlighted = ([x, y]) => highlight?.nodes[0] === x && highlight.nodes[1] === y;
  const visible = getVisibleFailures(editor);
  const rendered = failed.filter((failure) => visible.includes(failure) || isHighlighted(failure.nodes));
  return rendered.map(({ nodes: [x, y], text, annotation }) => {
    const { fullPath } = routeEdge(nodesByName.get(x), nodesByName.get(y), { lag: 1 }, nodes);
    return h(
      "g.failure",
      { class: { highlighted: isHighlighted([x, y]) } },
      h("title", null, `In the data, ${text} (${annotation})`),
      h("path", { d: fullPath }),
    );
  });
}
