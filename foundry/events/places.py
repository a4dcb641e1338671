"""Reading where every run happens, without folding any."""

from contextlib import suppress

from foundry.events.log import UNDECODABLE, Log, decode_event
from foundry.events.run import RunImported, RunStarted
from foundry.events.spec import Place, RunSpec


class PlacesLog(Log):
    def places(self) -> dict[str, Place]:
        """Each run's, as it started or was last imported. One whose event is damaged is left out."""
        places = {}
        for run, payload in self._query(
            "SELECT run, CAST(payload AS BLOB) FROM events WHERE seq = 1 OR type = 'run_imported' "
            "ORDER BY position"
        ):
            with suppress(*UNDECODABLE):
                match decode_event(payload):
                    case RunStarted(spec=RunSpec(place=place)) | RunImported(place=place):
                        places[run] = place
        return places
