"""A page object that drives the editor with the pointer and the keyboard."""

import zlib
from base64 import b64encode, urlsafe_b64encode
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

INTERCEPT_DOWNLOAD = """() => {
    window.download = new Promise((resolve) => {
        URL.createObjectURL = (blob) => {
            HTMLAnchorElement.prototype.click = async function () {
                resolve([this.download, [...(await blob.bytes())]]);
            };
        };
    });
}"""


class EditorDriver:
    def __init__(self, page):
        self.page = page
        self.is_firefox = page.context.browser.browser_type.name == "firefox"
        self.verdict = page.locator(".verdict")
        self.toast = page.locator(".toast")
        self.banner = page.locator(".banner")
        self.text = page.get_by_label("Diagram text")
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.locator('.editor[aria-busy="false"]').wait_for()

    def open_another_tab(self):
        page = self.page.context.new_page()
        page.goto(self.page.url)
        return type(self)(page)

    def get_node(self, name):
        return self.page.locator(f'.node[data-name="{name}"]')

    def get_edge(self, text):
        return self.page.locator(f'.edge[data-name="{text}"]')

    def get_names(self, selector):
        self.wait_until_idle()
        return set(self.page.locator(selector).evaluate_all("all => all.map(e => e.dataset.name)"))

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.wait_until_idle()

    def select_tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def submit_text(self, text):
        self.page.keyboard.type(text)
        self.press_keys("Enter")

    def add_node(self, name, x, y):
        self.page.mouse.dblclick(x, y)
        if self.is_firefox:  # An unpatched Firefox takes Playwright's two clicks for single ones.
            self.page.locator(".canvas").dispatch_event("dblclick", {"clientX": x, "clientY": y})
        self.submit_text(name)

    def select_node(self, name):
        self.get_node(name).locator(".body").click(force=True)

    def toggle_role(self, name, role):
        self.select_node(name)
        self.click_button(role)

    def drag_pointer(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()
        self.wait_until_idle()

    def get_centre(self, name):
        return get_box_centre(self.get_node(name).locator(".body"))

    def add_edge(self, tail, head, mark="->"):
        self.page.mouse.move(*self.get_centre(tail))
        handle = self.get_node(tail).locator(f'[data-mark="{mark}"]')
        self.drag_pointer(get_box_centre(handle), self.get_centre(head) if isinstance(head, str) else head)

    def get_edge_midpoint(self, text):
        """Return the screen coordinates of an edge's midpoint."""
        script = """line => {
            const at = line.getPointAtLength(line.getTotalLength() / 2);
            const {x, y} = at.matrixTransform(line.getScreenCTM());
            return [x, y];
        }"""
        return self.get_edge(text).locator(".line").evaluate(script)

    def drop_file(self, file):
        script = """(canvas, [name, encoded]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0))], name));
            canvas.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }"""
        self.page.locator(".canvas").evaluate(script, [file, b64encode(Path(file).read_bytes()).decode()])

    def download_file(self, action):
        """Return the name and bytes of the download that `action` starts."""
        if not self.is_firefox:
            with self.page.expect_download() as download:
                action()
            return download.value.suggested_filename, download.value.path().read_bytes()
        self.page.evaluate(INTERCEPT_DOWNLOAD)  # Playwright gets no download events from an unpatched Firefox.
        action()
        name, content = self.page.evaluate("window.download")
        return name, bytes(content)

    def save_file(self, use_keyboard=False):
        if use_keyboard:
            self.press_keys("Control+s")
        else:
            self.click_button("Save")
        expect(self.page.locator(".save-status")).to_have_text("Saved")


class StaticPageDriver(EditorDriver):
    def open_file(self, file):
        self.page.get_by_label("Open", exact=True).set_input_files(Path(file).resolve())

    def save_file(self, use_keyboard=False):
        """Saving downloads the diagram, which is put in the working directory."""
        name, content = self.download_file(partial(super().save_file, use_keyboard))
        Path(name).write_bytes(content)


def create_link(diagram_file):
    """Return the URL fragment that holds a diagram."""
    path = Path(diagram_file)
    content = path.read_bytes() if path.exists() else b"dag {\n}\n"
    return "#" + urlencode({"name": path.name, "diagram": urlsafe_b64encode(zlib.compress(content)).rstrip(b"=")})


def get_box_centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
