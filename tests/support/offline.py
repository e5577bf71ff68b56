"""Nodes without a network, whose mail the test carries, and a peer that sends what a Go node would."""

from itertools import count

from anet_cli.common.clock import now_ms
from anet_cli.hub.wire import Mail, payloads
from anet_cli.hub.wire.payloads import ChatMsg, DelegateReq, ResultResp
from anet_cli.node.config import ConfigFile
from anet_cli.node.feed import Feed
from anet_cli.node.home import DataDir
from anet_cli.node.relay import outgoing
from anet_cli.node.relay.incoming import MailFacts, Receiver
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Store
from anet_cli.node.state.tasks import new_id
from anet_evidence import cid
from anet_evidence.signing import Identity, sign_receipt, sign_request, write_request

_mail_ids = count(1)


def as_mail(message):
    return Mail(next(_mail_ids), message.from_aid, message.kind, message.interaction_id, message.payload)


def open_state(directory):
    store = Store(directory.store_file)
    try:
        return State(directory, store, ConfigFile(directory.config_file, Feed()))
    except BaseException:
        store.close()
        raise


def receive(core, mail, hubs_kel=None):
    """From a peer whose card promises no seals."""
    return Receiver(core).receive(mail, MailFacts(hubs_kel, must_be_sealed=False))


class Post:
    def __init__(self, folder):
        self.folder, self.cores = folder, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for core in self.cores.values():
            core.store.close()

    def core(self, name):
        """Start the node of that name, or start it again."""
        if name in self.cores:
            self.cores.pop(name).store.close()
        (path := self.folder / name).mkdir(exist_ok=True)
        self.cores[name] = open_state(DataDir(path))
        return self.cores[name]


def collect(core):
    """Empty the outbox, as a hub that takes everything would."""
    mail = []
    while rows := core.store.outbox.sendable(100):
        for row in rows:
            mail.append(as_mail(outgoing.render(core, row)))
            outgoing.taken(core, row)
    return mail


def carry(sender, recipient):
    for mail in collect(sender):
        receive(recipient, mail)


def delegate(requester, provider_aid, goal="translate this"):
    return requester.tasks.open_own("outbound", new_id("ix"), provider_aid, goal).task.id


def act(core, interaction_id, event):
    return core.tasks.apply(core.tasks.require(interaction_id), event).task


def log_of(core, interaction_id):
    return [(each.sender, each.body or each.kind) for each in core.store.messages(interaction_id)]


class GoPeer:
    """It never seals."""

    def __init__(self, identity=None):
        self.identity = identity or Identity.incept()
        self.aid = self.identity.aid

    def mail(self, interaction_id, payload):
        return Mail(next(_mail_ids), self.aid, payload.relay_kind, interaction_id, payloads.encode(payload))

    def delegation(self, interaction_id, goal="translate this", attachments=(), **call):
        taskdoc = write_request(goal, **call)
        envelope = sign_request(self.identity, taskdoc)
        task = DelegateReq(interaction_id, taskdoc, envelope, self.identity.kel, attachments)
        return self.mail(interaction_id, task)

    def chat(self, interaction_id, body="", kind="text", message_id=None, attachments=()):
        message_id = new_id("msg") if message_id is None else message_id
        return self.mail(interaction_id, ChatMsg(kind, body, attachments, message_id))

    def result(self, requester, ix, deliverable, /, *, kel=None, **wrong):
        signed = {
            "interaction_id": ix,
            "requester": requester.aid,
            "request_cid": requester.tasks.require(ix).request_cid,
            "result_cid": cid(deliverable),
            "completed_at": now_ms(),
        }
        receipt = sign_receipt(self.identity, **signed | wrong)
        return self.mail(
            ix, ResultResp("done", deliverable, receipt, self.identity.kel if kel is None else kel)
        )
