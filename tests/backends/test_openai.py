"""What the model is shown."""

import base64

from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

from anet_cli.backends.base import Conversation, File, Turn
from anet_cli.backends.model.prompt import Prompt, text_part
from anet_cli.backends.openai import OpenAIBackend, chat_messages
from anet_cli.backends.settings import Settings


def stored(folder, name, mime, data):
    (folder / name).write_bytes(data)
    return File(name, mime, len(data), folder / name)


def conversation(*turns):
    return Conversation("ix", "peer", True, "goal", turns)


async def test_the_request_has_the_official_shape(model, tmp_path):
    image = stored(tmp_path, "a.png", "image/png", b"\x89PNG")
    backend = OpenAIBackend(Settings(api_base=model.url, model="m", system_prompt="Be brief."))
    model.script("A cat.")
    reply = await backend.reply(
        conversation(Turn(False, "hi"), Turn(True, "yes?"), Turn(False, "look", (image,)))
    )
    await backend.close()
    url = "data:image/png;base64," + base64.b64encode(b"\x89PNG").decode()
    parts = [
        text_part("look"),
        text_part("[attachment 'a.png']"),
        {"type": "image_url", "image_url": {"url": url}},
    ]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "yes?"},
        {"role": "user", "content": parts},
    ]
    assert (reply.text, model.requests[0].body) == ("A cat.", {"model": "m", "messages": messages})
    official = TypeAdapter(list[ChatCompletionMessageParam])
    assert list(official.validate_python(messages)[-1]["content"]) == parts


def test_text_is_shown_whatever_its_type_and_the_rest_is_named(tmp_path):
    files = (
        stored(tmp_path, "a.ts", "video/mp2t", "\ufefflet é".encode()),
        stored(tmp_path, "b.svg", "image/svg+xml", b"<svg/>"),
        stored(tmp_path, "c.zip", "application/zip", b"PK\0\0"),
        stored(tmp_path, "d.png", "image/png", b"x")._replace(size=21 << 20),
    )
    [message] = Prompt(chat_messages(conversation(Turn(False, "", files)))).for_the_wire()
    code, drawing, archive, photo = message["content"].split("\n\n")
    assert code == "[attachment 'a.ts']\nlet é\n[end of attachment]"
    assert "<svg/>" in drawing
    assert "'c.zip' is not shown" in archive
    assert "'d.png' is not shown" in photo


def test_the_newest_files_get_the_room_and_a_cut_is_announced(tmp_path):
    old, new = (stored(tmp_path, name, "text/plain", name.encode() * (200 << 10)) for name in "QZ")
    first, second = chat_messages(conversation(Turn(False, "", (old,)), Turn(False, "", (new,))))
    assert "Z" * (200 << 10) in second["content"][1]["text"]
    assert first["content"][1]["text"].startswith(
        f"[attachment 'Q', only the first {56 << 10} of {200 << 10} bytes]"
    )
