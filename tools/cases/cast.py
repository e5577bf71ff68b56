"""The identities and interactions that the cases share."""

from anet_evidence import cbor, testing
from anet_evidence.testing import NOW, make_identity, rotated
from tools.forge import Key

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
RETIREMENT = NOW + DAY
AFTER_9999 = 253_402_300_800_000


def make_evidence(*provider, **options):
    """Frozen with requests whose private contexts name no format, which a verifier must accept too."""
    request = cbor.decode(testing.make_evidence(*provider, **options).request)
    for context in request[4][0].get(13, ()):
        del context[4]
    return testing.make_evidence(*provider, request=cbor.encode(request), **options)


HUB = make_identity("hub", generation=2, hub=True)
OTHER_HUB = make_identity("other hub", generation=2, hub=True)
THIEF = Key.named("thief")
EVIDENCE = {generation: make_evidence(generation=generation) for generation in (1, 2)}
STRANGERS = {generation: make_identity("stranger", generation=generation) for generation in (1, 2)}


def case(name, expect, note, **members):
    return {"name": name, "expect": expect.split(), "note": note or None, **members}


def routinely(identity):
    return rotated(identity, RETIREMENT)


def urgently(identity):
    return rotated(identity, RETIREMENT, emergency=True)


def fork(identity):
    """Two valid histories that disagree about the next event."""
    return [rotated(identity, RETIREMENT).kel, rotated(identity, RETIREMENT + 1).kel]
