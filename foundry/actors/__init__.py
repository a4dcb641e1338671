"""The actors. Each holds one state machine of `rules`, and they share nothing but messages.

Supervisor      run locks, kill trees and sweeps
  RunActor      the only writer of its run
    PhaseActor  one for each round under way
    DroidActor  one for each agent's session
"""
