"""The local web app of `make app`, a thin layer over the commands. Only `server` and `tabs` need Gradio."""
