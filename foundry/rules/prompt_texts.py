"""What Foundry itself says to every agent, as Jinja templates. An agent's own words are in its file."""

SYSTEM = """\
{% if system %}
{{ system }}

{% endif %}
You work on one phase of a Foundry pipeline, in a git worktree of its own: your working directory. \
Stay inside it. Nobody may be watching, so settle small doubts yourself and report what you assumed.

{% if writes is none %}
- You may change any file that is not protected.
{% elif writes %}
- You may change only files that match these gitignore patterns: {{ writes | join(", ") }}
{% else %}
- You are read-only: create, change and delete nothing in the worktree.
{% endif %}
{% if writes is none or writes %}
- Protected, and never yours to change: {{ protected | join(", ") }}
{% endif %}
- Foundry undoes any other change after your turn. Put scratch files in the system's temp folder.
- Foundry runs the checks and makes the commits. Do not commit, push, stash or switch branches.
- End every reply with the JSON envelope that the task describes. Foundry judges the work from the files \
and its own checks, so report only what is true.
"""

ENVELOPE = """\
End your reply with one JSON object of this shape, and write nothing after it:

{{ example }}

Required: {{ required | join(", ") }}. Leave out any other field that does not apply. \
Set status to "fail" if you could not do the job, and say why in summary.
"""

TASK = """\
{% if again %}
This phase runs again, because the work may have changed since your last reply. \
Go by the worktree as it is now.

{% endif %}
{{ task }}
{% for answer in answers %}

A person answered at the phase "{{ answer.name }}". Take this into account:
{{ answer.text }}
{% endfor %}
{% if note %}

A person added this note for you:
{{ note }}
{% endif %}
{% if commands %}

After your turn, these commands must pass: {{ commands | join("; ") }}
{% endif %}
"""

INTERRUPTED = (
    "Your last turn was interrupted. Some of its work may be in the worktree already, "
    "so look before you repeat anything. The brief is the same:"
)

TAKING_OVER = "This task is already under way, and the work so far is in the worktree. Go on from there."

DOCUMENTER_FOLLOWS = (
    "A later phase updates the docs and the changelog, so do not hold their state against the work."
)

STARTED_IN = """\
The request was made in the folder {{ folder }}/, so the paths in it probably start there. \
{% if package %}It is about the package in {{ package }}/, whose own conventions apply. {% endif %}\
Your working directory is the top of the repository, and the paths in your envelope start from that.
"""

SHARED_TASK = (
    'Your phase is called "{{ name }}", and others have the same task: {{ others | join(", ") }}. '
    "If these names divide the task, keep to your part of it."
)

UNDONE = """\
These changes were outside what you may write, and Foundry has undone them. Do not make them again:
{% for change in shown %}
- {{ change.path }} ({{ change.kind }})
{% endfor %}
{% if more %}
- and {{ more }} more
{% endif %}
"""

# By cause: what comes before the evidence, and what after it.
CORRECTIONS = {
    "feedback": (
        "A later phase did not accept the work.",
        "Fix the cause, and do not weaken a test or check to get past it.",
    ),
    "follow_up": (
        "This is what had stopped the run:",
        "Report on the whole change from the base, your earlier work included.",
    ),
    "repair": (
        "The base has moved on, and Foundry has merged it into the worktree. The result cannot land yet.",
        "Make the work right on top of it. Keep what both sides meant, leave no conflict marker, and do not "
        "weaken a test or check. Edit the files only: Foundry commits the merge.",
    ),
    "markers": (
        "These files still hold conflict markers:",
        "Resolve each conflict so that it keeps what both sides meant, and take its markers out.",
    ),
    "envelope": (
        "Foundry could not read the envelope of the last reply.",
        "Do not redo work that is finished.",
    ),
    "boundary": (
        "The last turn changed files that it may not change.",
        'Finish the task without those changes. If it cannot be done, set status to "fail" and say why.',
    ),
    "secret": (
        "The work holds a secret from the user's environment or private files.",
        'Take it out. If the task cannot be done without it, set status to "fail" and say why.',
    ),
    "gates": (
        "The work did not pass Foundry's checks.",
        "Put right each failed check, in the files or in what the envelope claims.",
    ),
    "denied": (
        "A request of yours was denied.",
        'Do not try it again in another form. Carry on without it, or set status to "fail" and say why.',
    ),
}

REQUEST = """\
{{ request }}
{% for text in follow_ups %}

The person then added this, which wins where the two differ:
{{ text }}
{% endfor %}
"""

FOLLOW_UP = """\
{% if earlier %}
These earlier follow-ups still hold:
{% for text in earlier %}
- {{ text }}
{% endfor %}

{% endif %}
The person who made the request has looked at the work, and follows up:

<follow_up>
{{ said }}
</follow_up>
"""

ATTACHMENTS = """\
The person attached these files. They are not part of the repository, so commit one only if that is asked for.
{% for file in files %}

- {{ file.path }}
{% if file.text %}
{{ file.text }}
{% endif %}
{% endfor %}
"""

KEEPS_MESSAGE = "Your earlier commit_message stays, unless you give a new one."

ENVELOPE_AGAIN = "End your reply with the whole JSON envelope, covering all your work in this phase."

HANDOFF = """\
{% if phases %}
What earlier phases reported:
{% endif %}
{% for phase in phases %}

## {{ phase.name }} ({{ phase.kind }}, {{ phase.status }})
{{ phase.summary }}
{% for field, value in phase.details | items %}
{{ field }}: {{ value }}
{% endfor %}
{% endfor %}
"""
