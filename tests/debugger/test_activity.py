from hypothesis import given
from hypothesis import strategies as st

from tests.support.debugging import Harness, Shop
from tests.support.masks import named
from workbench import function_model
from workbench.core.keys.finding import Key
from workbench.core.keys.redactor import Redactor, StreamMask

KEY = "sk-sk-0q7w2e9r4t1y6u3i8os"


@given(st.lists(st.sampled_from([KEY, KEY[:4], "s", "é "])).map("".join), st.integers(1, 40))
def test_masking_in_pieces_equals_masking_the_whole(text, size):
    secrets = Redactor([Key("API_KEY", KEY)])
    mask = StreamMask(secrets)
    shown = [mask.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + mask.flush() == secrets.mask(text)


async def test_a_streaming_reply_never_shows_a_key(store):
    seen = []

    async def script(_):
        for piece in ("It is ", KEY[:9], KEY[9:], "."):
            yield piece
            replies = harness.debugger.activity(session).stream.replies.values()
            seen.append("".join(piece for reply in replies for piece in reply.text))

    store.redactor.add([Key("API_KEY", KEY)])
    harness = Harness(store, Shop(model=function_model(script)))
    session = await harness.branch()
    await harness.send(session, "hi")
    assert list(map(named, seen)) == ["It is ", "It is ", "It is [secret:API_KEY]", "It is [secret:API_KEY]."]
