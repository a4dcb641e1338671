"""GitHub, Gitea and Forgejo: their issues and pull requests, and pushing to them."""
