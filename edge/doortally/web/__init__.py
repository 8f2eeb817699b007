"""The pages of a coordinator and of a node, and the HTTP API. See docs/pages.md."""
