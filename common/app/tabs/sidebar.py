"""The sidebar of a paper's tab, which selects the upload, the model and the paper's options."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder

from common.app.hooks import load_hooks
from common.app.uploads import Upload
from common.app.views import read_script, render_macro
from common.app.workspace import Workspace
from common.errors import UserError
from common.paper import Option, Paper

NO_UPLOAD_MESSAGE = "Drop your files on the left, or use an example."


@contextmanager
def catch_user_errors(on_error: Callable[[str], object]) -> Iterator[None]:
    """Pass a `UserError` or an `OSError` to `on_error` as one line, as `entry_point` does for a terminal."""
    try:
        yield
    except UserError as error:
        on_error(f"error: {error}")
    except OSError as error:
        on_error(f"error: {error.filename or 'a file'}: {error.strerror or error}")


def create_dropdown(label: str, **kwargs: Any) -> gr.Dropdown:
    """Create an empty dropdown, whose choices an event handler fills in later."""
    return gr.Dropdown([], label=label, interactive=True, filterable=False, **kwargs)


def create_option_field(name: str, option: Option) -> gr.Dropdown | gr.Textbox:
    """Create the input for `option`. Its label is the flag `--name`, which error messages refer to."""
    if option.metavar == "PATH":
        return create_dropdown(f"--{name}", info=f"{option.help}. Drop it with the other files.")
    return gr.Textbox(label=f"--{name}", placeholder=option.metavar, info=option.help, max_lines=1)


class Sidebar:
    """The drop zone, the upload and model dropdowns, and the option fields of one paper."""

    def __init__(self, workspace: Workspace, paper: Paper, upload_limit_mb: int) -> None:
        self.workspace = workspace
        self.paper = paper
        self.hooks = load_hooks(paper)
        gr.HTML(render_macro("text", self.hooks.upload_hint, "soft"))
        drop_zone = gr.HTML(render_macro("drop_zone", upload_limit_mb), js_on_load=read_script("drop_zone"))
        example_button = gr.Button("Use an example")
        error_html = gr.HTML()
        self.upload_dropdown = create_dropdown("Files")
        self.model_dropdown = create_dropdown("Model")
        options = {name: option for name, option in self.paper.options.items() if not option.training_only}
        with gr.Accordion("Options", open=False, visible=bool(options)):
            self.option_fields = {name: create_option_field(name, option) for name, option in options.items()}
            apply_button = gr.Button("Apply")
        # This counter is incremented whenever the upload, the model or the options have changed.
        self.revision = gr.State(0)
        self.upload_fields = [self.upload_dropdown, *self.option_fields.values()]

        outputs = [error_html, *self.upload_fields]
        for event in (
            drop_zone.submit(self._handle_drop, None, outputs),
            example_button.click(self._select_example, None, outputs),
            self.upload_dropdown.select(self._select_existing_upload, self.upload_dropdown, outputs),
        ):
            self.increment_revision_on(event.then)
        self.increment_revision_on(self.model_dropdown.select)
        self.increment_revision_on(apply_button.click)

    def increment_revision_on(self, add_listener: Callable[..., object]) -> None:
        """Make the Gradio event `add_listener` increment `revision`, which triggers a new prediction."""
        add_listener(lambda revision: revision + 1, self.revision, self.revision)

    def get_upload(self, name: str | None) -> Upload:
        upload = Upload.list_all(self.workspace, self.paper).get(name or "")
        if not upload:
            raise UserError(f"the upload {name} no longer exists")
        return upload

    def collect_options(self, field_values: tuple[str | None, ...]) -> dict[str, str]:
        """Return the non-empty options by name, given the values of `option_fields`."""
        texts = [(value or "").strip() for value in field_values]
        return {name: text for name, text in zip(self.option_fields, texts, strict=True) if text}

    def refresh_upload_choices(self, upload_name: str | None) -> dict[str, Any]:
        """Return an update of `upload_dropdown` that lists the current uploads."""
        names = list(Upload.list_all(self.workspace, self.paper))
        return gr.update(choices=names, value=upload_name if upload_name in names else None)

    def refresh_model_choices(self, model_name: str | None) -> dict[str, Any]:
        """Return an update of `model_dropdown` that selects `model_name`, or else the first model."""
        names = list(self.workspace.list_models(self.paper))
        return gr.update(choices=names, value=model_name if model_name in names else next(iter(names), None))

    def refresh_choices(
        self, upload_name: str | None, model_name: str | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.refresh_upload_choices(upload_name), self.refresh_model_choices(model_name)

    def _select_example(self) -> list[Any]:
        return self._select_upload(lambda: Upload.from_example(self.workspace, self.paper))

    def _select_existing_upload(self, name: str | None) -> list[Any]:
        return self._select_upload(lambda: self.get_upload(name))

    def _handle_drop(self, event: gr.EventData) -> list[Any]:
        """Create an upload from the event of `drop_zone.js`: (name, temporary path) pairs, or an error."""

        def create_upload() -> Upload:
            files = [(name, Path(temp_path).resolve()) for name, temp_path in event.files]
            if event.error_message:
                raise UserError(event.error_message)
            temp_directory = Path(get_upload_folder()).resolve()
            if not all(file.is_relative_to(temp_directory) for _, file in files):
                raise UserError("the files were not uploaded through this web app")
            try:
                return Upload.from_files(self.workspace, self.paper, files)
            finally:
                for _, file in files:
                    file.unlink(missing_ok=True)

        return self._select_upload(create_upload)

    def _select_upload(self, load_upload: Callable[[], Upload]) -> list[Any]:
        """Return the error HTML and the values of `upload_fields` for the result of `load_upload`.

        Options belong to an upload, so the fields are reset to those that were last used with it.
        """
        errors: list[str] = []
        with catch_user_errors(errors.append):
            upload = load_upload()
            options = upload.prediction_record.options
            file_choices = [("none", ""), *(path.name for path in upload.entries)]
            field_values: list[Any] = []
            for name, field in self.option_fields.items():
                if isinstance(field, gr.Dropdown):
                    field_values.append(gr.update(value=options.get(name), choices=file_choices))
                else:
                    field_values.append(options.get(name))
            return ["", self.refresh_upload_choices(upload.name), *field_values]
        return [render_macro("messages", errors), None, *[None] * len(self.option_fields)]
