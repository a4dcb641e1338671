"""How each real agent is pointed at the scripted model and kept from calling anyone else."""

import json

from tests.agents.scripted_model import DROID_MODEL

# The model that each harness is asked for. No ACP agent has it as its default, so the choice shows.
MODELS = {
    "droid": DROID_MODEL,
    "opencode": "mock/scripted",
    "claude": "haiku",
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-pro",
}

CODEX = """\
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
[model_providers.mock]
name = "mock"
base_url = "{url}"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[features]
plugins = false
"""


def settings(model):
    """The files in the agents' home folder. They let ACP agents act unasked, which Foundry must overrule."""
    limits = {"limit": {"context": 100_000, "output": 4_000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model.url, "apiKey": "none"},
        "models": {
            "scripted": limits | {"modalities": {"input": ["text", "image"], "output": ["text"]}},
            "default": limits,
        },
    }
    opencode = {
        "model": "mock/default",
        "share": "disabled",
        "permission": "allow",
        "provider": {"mock": provider},
    }
    claude = {"permissions": {"allow": ["Bash", "Edit", "Write"], "defaultMode": "acceptEdits"}}
    gemini = {
        "tools": {"allowed": ["run_shell_command", "write_file"]},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
    }
    return {
        ".factory/settings.json": json.dumps(model.droid_settings()),
        ".config/opencode/opencode.json": json.dumps(opencode),
        ".claude/settings.json": json.dumps(claude),
        ".codex/config.toml": CODEX.format(url=model.url),
        ".gemini/settings.json": json.dumps(gemini),
    }


def variables(model):
    quiet = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {
        **{f"OPENCODE_DISABLE_{name}": "1" for name in quiet},
        "npm_config_offline": "true",
        "ANTHROPIC_BASE_URL": model.origin,
        "ANTHROPIC_API_KEY": "dummy-anthropic-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "MOCK_API_KEY": "dummy-codex-key",
        "GOOGLE_GEMINI_BASE_URL": model.origin,
        "GEMINI_API_KEY": "dummy-gemini-key",
    }
