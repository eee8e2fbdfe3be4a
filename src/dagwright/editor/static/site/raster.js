// Converts an exported SVG figure to PNG, since Typst is not in the page.

const SCALE = 300 / 96;
const MAX_PIXEL_COUNT = 16_000_000;

/** `file` has a `name` and base64 `content`. */
export async function convertToPng(file) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml;base64,${file.content}` });
  await image.decode();
  const scale = Math.min(SCALE, Math.sqrt(MAX_PIXEL_COUNT / (image.width * image.height)));
  const [width, height] = [image.width, image.height].map((size) => Math.round(size * scale));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  return { ...file, name: file.name.replace(/svg$/, "png"), content: canvas.toDataURL().split(",")[1] };
}
