"""What a person does on the page."""

from playwright.sync_api import expect


def open_console(page, node):
    page.goto(node.call("console_link")["url"])
    expect(page.get_by_role("navigation")).to_be_visible()


def upload(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def downloaded(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value
