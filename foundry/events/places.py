"""Reading where every run happens, without folding any."""

from contextlib import suppress

from foundry.events.log import UNDECODABLE, Log, decode_event
from foundry.events.run import RunStarted
from foundry.events.spec import Place


class PlacesLog(Log):
    def places(self) -> dict[str, Place]:
        """Each run's, as it started. One whose first event is damaged is left out."""
        places = {}
        for run, payload in self._query("SELECT run, CAST(payload AS BLOB) FROM events WHERE seq = 1"):
            with suppress(*UNDECODABLE):
                if isinstance(event := decode_event(payload), RunStarted):
                    places[run] = event.spec.place
        return places
