"""The hub's directory, and one agent's page.

A hub finds only one exact phrase, and ignores only ASCII case. So the whole directory is searched here.
"""

import asyncio
from collections.abc import Sequence

from anet_cli.console.names import Names
from anet_cli.console.views import Json, search_text
from anet_cli.node.extension import Host
from anet_cli.node.search import SEARCHED_CHARACTERS, folded

_AGENTS_SHOWN = 50
_KEPT_SECONDS = 30  # the directory is not fetched again for each key that is typed
_AID_WORD_LENGTH = 6  # a shorter word occurs in AIDs by chance
_RATINGS = 1, 2, 3, 4, 5


class AgentViews:
    def __init__(self, node: Host, names: Names) -> None:
        self._node, self._names = node, names
        self._kept: list[_Entry] | None = None
        self._expiry: asyncio.TimerHandle | None = None

    async def agents(self, query: str, refresh: bool = True) -> Json:
        """Those that match every word, in the hub's order."""
        entries = await self._fetch() if refresh or self._kept is None else self._kept
        words = folded(search_text(query).replace(", ", ",")).split()
        found = await asyncio.to_thread(_matching, entries, words)
        return {"agents": [agent | {"readme": None} for agent in found[:_AGENTS_SHOWN]], "total": len(found)}

    async def agent(self, aid: str) -> Json:
        """With every review, but without the transcripts that the hub publishes beside them."""
        page = await self._node.membership.agent(aid)
        self._names.note(aid, page["agent"]["name"])
        reviews = [
            {name: review.get(name) for name in ("rating", "comment", "created_at")}
            for review in page["reviews"]
            if review.get("rating") in _RATINGS
        ]
        return {"agent": page["agent"], "reviews": reviews}

    async def _fetch(self) -> list["_Entry"]:
        self._forget()
        agents = (await self._node.membership.find())["agents"]
        self._kept = [_Entry(agent) for agent in agents if agent["aid"] != self._node.aid]
        self._expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._forget)
        return self._kept

    def _forget(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._kept = None


class _Entry:
    def __init__(self, agent: Json) -> None:
        self.agent = agent
        self._text: str | None = None

    def matches(self, word: str) -> bool:
        """Commas part alternatives and a final * marks a capability's prefix, as in `anet find --cap`."""
        return any(self._has(term) for term in word.split(",") if term)

    def _has(self, term: str) -> bool:
        if term.endswith(".*"):
            return any(folded(cap).startswith(term[:-1]) for cap in self.agent["caps"] or ())
        term = term.removesuffix("*")
        return term in self._searched() or (len(term) >= _AID_WORD_LENGTH and term in self.agent["aid"])

    def _searched(self) -> str:
        if self._text is None:
            profile = (self.agent.get(name) or "" for name in ("name", "summary", "readme"))
            text = "\n".join([*profile, *(self.agent["caps"] or ())])
            starts = range(0, len(text), SEARCHED_CHARACTERS)  # `folded` takes only so many at a time
            self._text = "".join(folded(text[start : start + SEARCHED_CHARACTERS]) for start in starts)
        return self._text


def _matching(entries: Sequence[_Entry], words: Sequence[str]) -> list[Json]:
    return [entry.agent for entry in entries if all(map(entry.matches, words))]
