"""The actor of one agent's session, on any harness. It runs the turns and answers the agent's requests.

It asks for the agent's news one batch at a time, so an agent that floods fills its own pipe and no mailbox.
"""

from foundry.actors.base import Actor
from foundry.actors.messages import Recorded, Replied, ToActor
from foundry.rules import session
from foundry.rules.news import Reply


class DroidActor(Actor):
    _session: session.Session | None = None
    _last_reply: Reply | None = None

    def handle(self, message: ToActor) -> None:
        assert isinstance(message, Recorded)
        if isinstance(message.state, session.Session):
            self._session = message.state
        for news in message.news:
            self._session = session.evolve(self._session, news)
        assert self._session
        if (reply := session.reply_of(self._session)) and reply != self._last_reply:
            self._last_reply = reply
            self.tell_parent(Replied(reply))
        self.propose(message.seq, session.next_step(self._session))
