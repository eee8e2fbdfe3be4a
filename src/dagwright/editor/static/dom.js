// A virtual DOM. `h` builds virtual nodes; `patchChildren` applies them, preserving focus and scroll.
// Strings always become text nodes. Only `renderHtml` takes markup, which Python has escaped.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const PROPERTIES = /^(on.*|value|innerHTML)$/;
const virtualNodes = new WeakMap();

export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const flags = Object.keys(props?.class ?? {}).filter((name) => props.class[name]);
  return {
    tag,
    props: { ...props, class: [...classes, ...flags].join(" ") || null },
    children: children.some(Array.isArray) ? children.flat(Infinity) : children,
  };
}

export const renderHtml = (html) => h("div", { key: "fragment", innerHTML: html });

/** Return a virtual node that calls `build` again only when `inputs` change. */
export function memoizeElement(tag, build, ...inputs) {
  return { tag, signature: JSON.stringify(inputs), build: () => build(...inputs) };
}

export function patchChildren(parent, children) {
  let next = parent.firstChild;
  for (const child of children) {
    const vnode = child?.tag ? child : { tag: "#text", text: child || "" };
    let node = next;
    next = node?.nextSibling;
    const previous = node && virtualNodes.get(node);
    if (previous?.tag === vnode.tag && previous.props?.key === vnode.props?.key) {
      patchNode(node, previous, vnode);
      continue;
    }
    const oldNode = node;
    node = createNode(parent, vnode.tag);
    patchNode(node, {}, vnode);
    if (oldNode) oldNode.replaceWith(node);
    else parent.append(node);
    if (vnode.props?.onMount) queueMicrotask(() => vnode.props.onMount(node));
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

/** Setting `value` would move a textarea's caret to the end, so it is put after the part that changed. */
function setValue(node, value) {
  const previous = node.value;
  node.value = value;
  if (!node.matches("textarea:focus")) return;
  let [start, suffixLength] = [0, 0];
  const commonLength = Math.min(previous.length, value.length);
  while (start < commonLength && previous[start] === value[start]) start++;
  while (suffixLength < commonLength - start && previous.at(-1 - suffixLength) === value.at(-1 - suffixLength))
    suffixLength++;
  node.setSelectionRange(value.length - suffixLength, value.length - suffixLength);
}

function createNode(parent, tag) {
  if (tag === "#text") return document.createTextNode("");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG_NAMESPACE;
  return isSvg ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
}

function patchNode(node, previous, source) {
  if (source.signature && source.signature === previous.signature) return;
  const vnode = source.build ? { ...source.build(), signature: source.signature } : source;
  virtualNodes.set(node, vnode);
  if (!vnode.props) {
    if (previous.text !== vnode.text) node.data = vnode.text;
    return;
  }
  // A select's options must exist before its value is set.
  if (!("innerHTML" in vnode.props)) patchChildren(node, vnode.children);
  for (const name in { ...previous.props, ...vnode.props }) {
    const value = vnode.props[name];
    // A focused input keeps its text unless the `value` prop changes. Other fields are reset to it.
    const reset = name === "value" && (vnode.tag === "select" || !node.matches(":focus"));
    if ((value === previous.props?.[name] && !reset) || name === "key" || name === "onMount") continue;
    if (PROPERTIES.test(name)) {
      if (name !== "value") node[name] = value;
      else if (node.value !== value) setValue(node, value);
    } else if (value == null || (value === false && !name.startsWith("aria-"))) {
      node.removeAttribute(name);
    } else {
      node.setAttribute(name, value);
    }
  }
}
