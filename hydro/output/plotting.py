"""Plots and animations of a field on its mesh."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from eosplug.core.atomic_write import write_atomically
from eosplug.core.state import Array
from eosplug.labels import escape_label, typeset_unit
from hydro.case.definition import Case
from hydro.diagnostics.xt_history import select_even_indices
from hydro.output.frames import Frames

DENSITY_COLORMAP = "turbo"
MAX_ANIMATION_FRAMES = 101  # a longer series is subsampled
FRAME_MILLISECONDS = 120
MAX_IMAGE_CELLS = 1024  # along an axis


def format_label(case: Case, name: str, quantity: str) -> str:
    """Return the axis label `name`, with the unit of `quantity`."""
    return f"{name} ({typeset_unit(case.labels[quantity])})"


def format_time(case: Case, time: float) -> str:
    return f"t = {time:.4g} {typeset_unit(case.labels['time'])}"


def write_png(figure: Figure, target: Path | BinaryIO, **pillow_options: Any) -> None:
    """Write `figure` at its own dpi. `Figure.savefig` would draw it twice."""
    FigureCanvasAgg(figure).print_png(target, pil_kwargs=pillow_options)


def read_section(frames: Frames, frame: int, name: str = "rho") -> Array:
    """Read a field at up to `MAX_IMAGE_CELLS` per axis. In 3D, read the middle plane normal to z."""
    cells = frames.case.mesh.cells
    if len(cells) == 1:
        return frames.read_field(frame, name)
    cell_indices = [select_even_indices(n, MAX_IMAGE_CELLS) for n in cells[:2]] + [
        np.array([n // 2]) for n in cells[2:]
    ]
    return frames.read_field(frame, name, cell_indices).reshape(len(cell_indices[0]), -1)


def draw_field(axes: Axes, case: Case, field: Array, limits: tuple[float, float], colormap: Any) -> Any:
    """Draw a 1D `field` as a line or a 2D one as an image, and return the artist."""
    mesh = case.mesh
    axes.set_xlabel(format_label(case, "r" if mesh.radial_power else "x", "length"))
    if field.ndim == 1:
        margin = 0.05 * (limits[1] - limits[0] or 1.0)
        axes.set_ylim(limits[0] - margin, limits[1] + margin)
        return axes.plot(mesh.compute_centers()[0], field, linewidth=1.2)[0]
    axes.set_ylabel(format_label(case, "z" if mesh.radial_power else "y", "length"))
    extent = mesh.lower[0], mesh.upper[0], mesh.lower[1], mesh.upper[1]
    return axes.imshow(
        field.T, colormap, vmin=limits[0], vmax=limits[1], origin="lower", extent=extent,
        aspect="equal" if 0.1 < compute_aspect_ratio(case) < 10 else "auto",
    )  # fmt: skip


def compute_aspect_ratio(case: Case) -> float:
    """Return the height of the mesh divided by its width."""
    size = np.subtract(case.mesh.upper, case.mesh.lower)
    return 0.6 if size.size == 1 else float(size[1] / size[0])


def write_animation(path: Path, case: Case, frames: Frames, times: Array) -> None:
    """Write a GIF of the density in `frames`."""
    existing_frames = np.array(frames.list_existing_frames())
    selected_frames = existing_frames[select_even_indices(len(existing_frames), MAX_ANIMATION_FRAMES)]
    fields: list[Any] = [read_section(frames, frame).astype(np.float32) for frame in selected_frames]
    figure = Figure(
        figsize=(7, 1.2 + 5 * np.clip(compute_aspect_ratio(case), 0.3, 1.2)), dpi=90, layout="constrained"
    )
    canvas = FigureCanvasAgg(figure)
    axes = figure.subplots()
    limits = min(field.min() for field in fields), max(field.max() for field in fields)
    artist = draw_field(axes, case, fields[0], limits, DENSITY_COLORMAP)
    if case.mesh.dimension_count == 1:
        axes.set_ylabel(format_label(case, "density", "rho"))
    else:
        figure.colorbar(artist, label=format_label(case, "density", "rho"))
    axes.set_title(escape_label(case.title), loc="left")
    time_label = axes.set_title(" ", loc="right")
    artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)  # drawing the axes once is ten times faster

    images = []
    for field, time in zip(fields, times[selected_frames], strict=True):
        canvas.restore_region(background)
        artist.set_ydata(field) if field.ndim == 1 else artist.set_data(field.T)
        time_label.set_text(format_time(case, time))
        axes.draw_artist(artist)
        axes.draw_artist(time_label)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
        images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
    with write_atomically(path) as temporary:
        images[0].save(
            temporary,
            save_all=True,
            append_images=images[1:],
            duration=FRAME_MILLISECONDS,
            loop=0,
            optimize=False,
        )
