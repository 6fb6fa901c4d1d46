"""The Gradio components of the web app."""
