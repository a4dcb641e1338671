"""Scripts for the `scripted` harness, to test a pipeline without a model. See docs/testing.md."""

from foundry.testing.script import Script as Script
from foundry.testing.script import Transcript as Transcript
from foundry.testing.script import Turn as Turn
from foundry.testing.steps import ask as ask
from foundry.testing.steps import die as die
from foundry.testing.steps import envelope as envelope
from foundry.testing.steps import flood as flood
from foundry.testing.steps import hang as hang
from foundry.testing.steps import pause as pause
from foundry.testing.steps import provider_error as provider_error
from foundry.testing.steps import raw as raw
from foundry.testing.steps import read as read
from foundry.testing.steps import run as run
from foundry.testing.steps import say as say
from foundry.testing.steps import sneak as sneak
from foundry.testing.steps import unreported as unreported
from foundry.testing.steps import usage as usage
from foundry.testing.steps import wait_for as wait_for
from foundry.testing.steps import write as write
