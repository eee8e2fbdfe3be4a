"""The notebook widget, in a real browser. The test relays its messages, as a kernel would."""

import json

import pytest
from playwright.sync_api import expect

import dagwright as dw
from tests.editor.driver import EditorDriver

HOST_SCRIPT = """async ({ _esm, ...state }) => {
    const listeners = [];
    const model = {
        get: (name) => state[name],
        set: (name, value) => { state[name] = value; },
        save_changes() {},
        on: (_, listener) => listeners.push(listener),
        async send(message, _, buffers) {
            const bytes = buffers.map((buffer) => [...new Uint8Array(buffer)]);
            const reply = JSON.parse(await toKernel(JSON.stringify(message), bytes));
            for (const listener of listeners) listener(reply);
        },
    };
    const widget = await import(URL.createObjectURL(new Blob([_esm], { type: "text/javascript" })));
    await widget.default.render({ model, el: document.body });
}"""


def test_widget_exposes_the_edited_diagram(browser, start_server):
    original = dw.read_diagram("kidney-stones.dag")
    widget, replies, observed = dw.edit(original), [], []
    assert widget.diagram == original
    widget.observe(lambda change: observed.append(change.new), "diagram")
    widget.send = replies.append

    def send_to_kernel(message, buffers):
        widget._handle_custom_msg(json.loads(message), [memoryview(bytes(b)) for b in buffers])
        return json.dumps(replies.pop())

    page = browser.new_page()
    page.route("**/notebook", lambda route: route.fulfill(body="", content_type="text/html"))
    page.goto(f"http://127.0.0.1:{start_server('new.dag').port}/notebook")
    page.expose_function("toKernel", send_to_kernel)
    page.evaluate(HOST_SCRIPT, widget.get_state(["_esm", "_modules", "_style", "_draft"]))
    editor = EditorDriver(page)
    editor.click_button("Add size")
    assert observed == [widget.diagram] == [original.with_role("adjusted", "size")]
    editor.press_keys("Control+z")
    assert widget.diagram == original
    editor.drop_file("kidney-stones.csv")
    page.get_by_label("Observations per row").select_option("patients")
    expect(page.locator(".result:not(.stale) .point-estimate")).to_contain_text("0.0537")
    assert page.get_by_role("button", name="Save").count() == 0
    page.close()


@pytest.mark.parametrize("invalid_input", ["dag { a -> b }", {"a": [1, 2]}])
def test_non_diagram_input_is_rejected(invalid_input):
    with pytest.raises(dw.DiagramError, match="file name"):
        dw.edit(invalid_input)
