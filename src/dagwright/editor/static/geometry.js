// Node outlines, and edge curves that avoid other nodes. Points are [x, y].

import { findDetour } from "./detours.js";

const CORNER_RADIUS = 12;
const POINT_SLOPE = 0.3;
const CLEARANCE = 5;
const TIP_GAP = 2.5;
const ARROWHEAD_LENGTH = 7.5;
const SAMPLE_COUNT = 24;
const CURVATURES = [0.14, 0.24, 0.36, 0.5, 0.7].flatMap((value) => [value, -value]);

export const getCentre = (node) => [node.x, node.y];
export const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const lerp = (a, b, fraction) => [a[0] + fraction * (b[0] - a[0]), a[1] + fraction * (b[1] - a[1])];
const evaluateCurve = ([a, control, b], t) => lerp(lerp(a, control, t), lerp(control, b, t), t);
const getRadius = (node, margin) =>
  node.shape === "pill" ? Math.min(node.height / 2, 14) + margin : Math.max(2.5 + margin, 1);

/** Return the outline as SVG path data, centred on the origin and expanded by `margin`. */
export function buildOutline(node, margin = 0) {
  const [x, y] = [node.width / 2 + margin, node.height / 2 + margin];
  const inset = 2 * POINT_SLOPE * y;
  if (node.shape === "tag") return `M${-x} ${-y}H${x - inset}L${x} 0L${x - inset} ${y}H${-x}Z`;
  if (node.shape === "hexagon") {
    return `M${inset - x} ${-y}H${x - inset}L${x} 0L${x - inset} ${y}H${inset - x}L${-x} 0Z`;
  }
  const r = getRadius(node, margin);
  const buildArc = (dx, dy) => `a${r} ${r} 0 0 1 ${dx * r} ${dy * r}`;
  const upper = `M${-x} ${r - y}${buildArc(1, -1)}H${x - r}${buildArc(1, 1)}`;
  return `${upper}V${y - r}${buildArc(-1, 1)}H${r - x}${buildArc(-1, -1)}Z`;
}

export function containsPoint(node, [x, y], margin = 0) {
  const insideX = node.width / 2 + margin - Math.abs(x - node.x);
  const insideY = node.height / 2 + margin - Math.abs(y - node.y);
  if (insideX < 0 || insideY < 0) return false;
  if (node.shape === "hexagon" || (node.shape === "tag" && x > node.x)) {
    return insideX >= 2 * POINT_SLOPE * Math.abs(y - node.y);
  }
  const r = getRadius(node, margin);
  return Math.hypot(Math.max(r - insideX, 0), Math.max(r - insideY, 0)) <= r;
}

/** Return the control point of the quadratic Bézier curve whose midpoint is `point`. */
export function getControlPoint(tail, head, point) {
  return lerp(lerp(getCentre(tail), getCentre(head), 0.5), point, 2);
}

/** Use the edge's control point if it has one, else the least curvature that avoids the nodes, else a detour. */
export function routeEdge(tail, head, { control_point: controlPoint, mark, lag }, obstacles) {
  if (tail === head) return buildSelfLoop(tail);
  const [from, to] = [getCentre(tail), getCentre(head)];
  const isCurved = mark === "<->" || lag > 0;
  const curvatures = isCurved ? CURVATURES.slice(lag ? 2 : 4) : [0, ...CURVATURES];
  const curves = controlPoint
    ? [[from, controlPoint, to]]
    : curvatures.map((fraction) => buildCurve(from, to, fraction));
  let best = { collisions: Infinity };
  for (const curve of curves) {
    const collisions = countCollisions(curve, tail, head, obstacles);
    if (collisions < best.collisions) best = { curve, collisions };
    if (!collisions) break;
  }
  const others = best.collisions && !controlPoint && obstacles.filter((node) => node !== tail && node !== head);
  const detour = others && findDetour(from, to, others);
  if (detour?.length > 2 || (detour && !isCurved)) return buildDetourPaths(detour, tail, head, mark === "<->");
  return buildEdgePaths(best.curve, tail, head, mark === "<->");
}

function buildDetourPaths(points, tail, head, isBidirected) {
  const findTip = (node, neighbour) => {
    const segment = [getCentre(node), lerp(getCentre(node), neighbour, 0.5), neighbour];
    return evaluateCurve(segment, findExit(segment, node, TIP_GAP, 0, 1));
  };
  const [first, last] = [findTip(tail, points[1]), findTip(head, points.at(-2))];
  const [front, back] = [buildArrowhead(last, points.at(-2)), isBidirected && buildArrowhead(first, points[1])];
  const vertices = [back ? back.lineEnd : first, ...points.slice(1, -1), front.lineEnd];
  const stepTowards = (a, b) => lerp(a, b, Math.min(0.5, CORNER_RADIUS / getDistance(a, b)));
  const corners = vertices
    .slice(1, -1)
    .map(
      (corner, index) =>
        `L${stepTowards(corner, vertices[index])}Q${corner} ${stepTowards(corner, vertices[index + 2])}`,
    );
  const middle = Math.floor(vertices.length / 2);
  return {
    line: `M${vertices[0]}${corners.join("")}L${front.lineEnd}`,
    fullPath: `M${first}${corners.join("")}L${last}`,
    arrowheads: front.shape + (back ? back.shape : ""),
    midpoint: lerp(vertices[middle - 1], vertices[middle], 0.5),
  };
}

function buildCurve(from, to, fraction) {
  const [x, y] = lerp(from, to, 0.5);
  const offset = to[0] >= from[0] ? fraction : -fraction;
  return [from, [x + offset * (to[1] - from[1]), y - offset * (to[0] - from[0])], to];
}

function countCollisions(curve, tail, head, obstacles) {
  const [xs, ys] = [0, 1].map((axis) => curve.map((point) => point[axis]));
  const [left, right] = [Math.min(...xs), Math.max(...xs)];
  const [top, bottom] = [Math.min(...ys), Math.max(...ys)];
  const steps = Math.min(Math.ceil(getDistance(curve[0], curve[2]) / 14), 3 * SAMPLE_COUNT);
  const points = Array.from({ length: steps }, (_, step) => evaluateCurve(curve, step / steps));
  const isNear = ({ x, y, width, height }) =>
    x + width > left && x - width < right && y + height > top && y - height < bottom;
  return obstacles.filter(
    (node) =>
      node !== tail && node !== head && isNear(node) && points.some((point) => containsPoint(node, point, CLEARANCE)),
  ).length;
}

/** Bisect between `inside` and `outside` for the parameter at which `curve` exits `node`. */
function findExit(curve, node, margin, inside, outside) {
  let [low, high] = [inside, outside];
  for (let step = 0; step < 14; step++) {
    const midpoint = (low + high) / 2;
    if (containsPoint(node, evaluateCurve(curve, midpoint), margin)) low = midpoint;
    else high = midpoint;
  }
  return high;
}

function buildEdgePaths(curve, tail, head, isBidirected) {
  const start = findExit(curve, tail, TIP_GAP, 0, 1);
  const end = findExit(curve, head, TIP_GAP, 1, 0);
  const [a, fullControl, b] = curve;
  const control = lerp(lerp(a, fullControl, start), lerp(fullControl, b, start), end);
  const [first, last] = [evaluateCurve(curve, start), evaluateCurve(curve, end)];
  const [front, back] = [buildArrowhead(last, control), isBidirected && buildArrowhead(first, control)];
  return {
    line: `M${back ? back.lineEnd : first}Q${control} ${front.lineEnd}`,
    fullPath: `M${first}Q${control} ${last}`,
    arrowheads: front.shape + (back ? back.shape : ""),
    midpoint: evaluateCurve(curve, (start + end) / 2),
  };
}

function buildSelfLoop({ x, y, height }) {
  const top = y - height / 2 - TIP_GAP;
  const { lineEnd, shape } = buildArrowhead([x + 8, top], [x + 26, top - 36]);
  const line = `M${x - 8} ${top}C${x - 26} ${top - 36} ${x + 26} ${top - 36} ${lineEnd}`;
  return { line, arrowheads: shape, midpoint: [x, top - 28] };
}

function buildArrowhead(tip, from) {
  const base = lerp(tip, from, ARROWHEAD_LENGTH / (getDistance(tip, from) || 1));
  const [x, y] = [0.4 * (base[1] - tip[1]), -0.4 * (base[0] - tip[0])];
  const lineEnd = lerp(tip, base, 0.8);
  const corners = [1, -1].map((sign) => [base[0] + sign * x, base[1] + sign * y]);
  return { lineEnd, shape: `M${tip}L${corners[0]}L${lineEnd}L${corners[1]}Z` };
}
