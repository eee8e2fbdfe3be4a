// Routes around nodes, for an edge that no single curve keeps clear of them. Points are [x, y].

const MARGIN = 9;
const MAX_OBSTACLES = 14;

const getLength = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/**
 * Return the points of a shortest path from `from` to `to` that avoids `nodes`, or null.
 * A node enters the search only once a path has crossed it, which keeps the search small.
 */
export function findDetour(from, to, nodes) {
  const candidates = nodes.filter((node) => ![from, to].some((point) => crossesNode(point, point, node)));
  const obstacles = [];
  let path = [from, to];
  while (path && obstacles.length <= MAX_OBSTACLES) {
    const crossed = candidates.filter((node) => path.some((point, i) => i && crossesNode(path[i - 1], point, node)));
    if (!crossed.length) return path;
    obstacles.push(...crossed);
    path = findShortestPath(from, to, obstacles);
  }
  return null;
}

/** A* on the visibility graph of the obstacles' corners. */
function findShortestPath(from, to, obstacles) {
  const corners = obstacles.flatMap(({ x, y, width, height }) =>
    [-1, 1].flatMap((i) => [-1, 1].map((j) => [x + i * (width / 2 + MARGIN), y + j * (height / 2 + MARGIN)])),
  );
  const open = new Set([from, to, ...corners].map((point) => ({ point, cost: point === from ? 0 : Infinity })));
  const estimateCost = ({ point, cost }) => cost + getLength(point, to);
  const tracePath = (vertex) => (vertex ? [...tracePath(vertex.previous), vertex.point] : []);
  while (true) {
    const vertex = [...open].reduce((best, other) => (estimateCost(other) < estimateCost(best) ? other : best));
    if (vertex.cost === Infinity) return null;
    if (vertex.point === to) return tracePath(vertex);
    open.delete(vertex);
    for (const next of open) {
      const cost = vertex.cost + getLength(vertex.point, next.point);
      if (cost < next.cost && !obstacles.some((node) => crossesNode(vertex.point, next.point, node))) {
        Object.assign(next, { cost, previous: vertex });
      }
    }
  }
}

/** Whether the segment from `a` to `b` meets the node's box, expanded by half of `MARGIN`. */
function crossesNode(a, b, { x, y, width, height }) {
  const [dx, dy] = [(b[0] - a[0]) / 2, (b[1] - a[1]) / 2];
  const [offsetX, offsetY] = [a[0] + dx - x, a[1] + dy - y];
  const [halfWidth, halfHeight] = [(width + MARGIN) / 2, (height + MARGIN) / 2];
  if (Math.abs(offsetX) > halfWidth + Math.abs(dx) || Math.abs(offsetY) > halfHeight + Math.abs(dy)) return false;
  return Math.abs(offsetX * dy - offsetY * dx) <= halfWidth * Math.abs(dy) + halfHeight * Math.abs(dx);
}
