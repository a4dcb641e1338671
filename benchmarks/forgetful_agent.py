"""The scripted agent, without its saved sessions.

It rewrites the whole session at every message, which takes quadratic time and would pass for Foundry's.
"""

from foundry.testing.agent import main
from foundry.testing.memory import Memory

if __name__ == "__main__":
    Memory.save = lambda self, session: None
    main()
