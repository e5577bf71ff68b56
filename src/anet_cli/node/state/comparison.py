"""The provider's transcript, held against the requester's own log."""

from collections import Counter
from collections.abc import Iterable, Sequence

import anet_evidence
from anet_cli.node.model import Interaction, StoredMessage
from anet_evidence import VerificationError, read_transcript


def transcript_of(interaction: Interaction, log: Iterable[StoredMessage]) -> list[anet_evidence.Message]:
    """The transcript that our own log gives."""
    mine, theirs = ("requester", "provider") if interaction.role == "outbound" else ("provider", "requester")
    return [
        anet_evidence.Message(mine if message.sender == "me" else theirs, message.body, message.attachments)
        for message in log
        if message.kind == "text"
        and (message.body or message.attachments)
        and not _is_lost(interaction, message)
    ]


def differences(interaction: Interaction, log: Sequence[StoredMessage], result: bytes) -> list[str]:
    """Only each side's own order counts: messages that crossed are logged in a different order."""
    try:
        signed = read_transcript(result).messages
    except VerificationError:
        return [] if interaction.capability else ["the signed result is not a transcript of the conversation"]
    logged = transcript_of(interaction, log)
    # A message that we gave up on may have arrived all the same, with the hub's answer lost.
    lost = [each for each in log if _is_lost(interaction, each)]
    given_up = transcript_of(interaction, [each._replace(undelivered="", refused="") for each in lost])
    found = []
    for sender, whose, never in ("requester", "yours", "sent"), ("provider", "the provider's", "received"):
        ours = [message for message in logged if message.sender == sender]
        theirs = [message for message in signed if message.sender == sender]
        added, missing = Counter(theirs) - Counter(ours), Counter(ours) - Counter(theirs)
        if arrived := added & Counter(given_up):
            added -= arrived
            theirs = ours  # their order cannot be compared
        if added:
            found.append(f"the signed transcript gives as {whose} {_described(added)} that you never {never}")
        if missing:
            found.append(f"the signed transcript leaves out {_described(missing)} of {whose}")
        if not added and not missing and ours != theirs:
            found.append(f"the signed transcript has the {sender}'s messages in another order")
    return found


def _is_lost(interaction: Interaction, message: StoredMessage) -> bool:
    # A requester must not edit what the provider signs by refusing the words that it dislikes.
    is_the_signers_own = interaction.role == "inbound" and message.sender == "me"
    return bool(message.undelivered or (message.refused and not is_the_signers_own))


def _described(messages: Counter[anet_evidence.Message]) -> str:
    start = repr(next(iter(messages)).body[:60])
    if messages.total() == 1:
        return f"1 message ({start})"
    return f"{messages.total()} messages (first: {start})"
