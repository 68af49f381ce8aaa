"""`chromist colorize`."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from chromist.cli.console import force_option, parse_key_value_options, print_message
from chromist.errors import ChromistError
from chromist.utils.allocator import configure_malloc

if TYPE_CHECKING:
    from chromist.batch.options import ColorizeOptions


@click.command("colorize")
@click.argument("input_paths", metavar="PHOTOS...", nargs=-1, required=True, type=Path)
@click.option(
    "--out",
    "-o",
    "output",
    required=True,
    metavar="PATH",
    help="A .png, .jpg, .tif, .webp or .psd file, a directory, or - for stdout.",
)
@click.option(
    "--hints",
    "hints_path",
    type=Path,
    help="Points in CSV, a JSON project, a stroke layer, or a painted copy.",
)
@click.option(
    "--reference",
    "reference_paths",
    type=Path,
    multiple=True,
    help="A colour photo of something similar. Repeatable.",
)
@click.option(
    "--engine",
    help="semantic, kernel, hcot, pca, welsh, levin, or a model from `train`. "
    "Default: the project's, or semantic; kernel if its weights cannot be downloaded.",
)
@click.option(
    "--region",
    "region_options",
    multiple=True,
    metavar="MASK=SWATCH",
    help="A mask image and the name of its swatch. Repeatable.",
)
@click.option(
    "--labels", "labels_path", type=Path, help="An image in which each flat colour is a region."
)
@click.option(
    "--label",
    "label_options",
    multiple=True,
    metavar="LABEL=SWATCH",
    help="Default: the swatch named like the label. Repeatable.",
)
@click.option(
    "--palette",
    "palette_paths",
    type=Path,
    multiple=True,
    help="Swatches from `chromist swatches`. Repeatable.",
)
@click.option(
    "--dense", "dense_path", type=Path, help="Colour samples or a small colour frame of the scene."
)
@click.option(
    "--dense-mask",
    "dense_mask_path",
    type=Path,
    help="White where --dense has a sample. Default: its alpha channel.",
)
@click.option("--within", "within_path", type=Path, help="A mask that confines the hints.")
@click.option(
    "--protect",
    "protected_paths",
    type=Path,
    multiple=True,
    help="A mask of pixels to leave unchanged. Repeatable.",
)
@click.option("--keep-colors", is_flag=True, help="Change only what the hints and regions touch.")
@click.option(
    "--strength", type=float, help="Scales all colour, from 0 to 2. Default: the project's, or 1."
)
@click.option("--variant", type=int, help="Other automatic colours: 0 (the default), 1, 2, ...")
@click.option("--temperature", type=float, help="Shifts all colour, from -1 (cool) to 1 (warm).")
@click.option("--invert", is_flag=True, help="The photo is a negative.")
@click.option(
    "--equation", default=10, help="10 fits a swatch to its region's gray. 9 uses it unchanged."
)
@click.option("--norm", default="rec601", help="Gray of regions: rec601, rec709, mean or R,G,B.")
@click.option(
    "--save-regions",
    "regions_directory",
    type=Path,
    help="A new directory for the masks and a project, to edit and reuse.",
)
@click.option("--layer", is_flag=True, help="Write only the colour, for the Color blend mode.")
@click.option(
    "--format", "format_name", help="For a directory or a pipe: png, jpg, tif, webp, psd."
)
@click.option("--quality", type=int, help="For JPEG and WebP, from 1 to 100. Default: 95.")
@click.option("--no-sidecars", is_flag=True, help="Ignore hints files next to the photos.")
@force_option
@click.option("--report", "report_path", type=Path, help="A .json file with each photo's result.")
@click.option("--workers", "worker_count", type=click.IntRange(1), help="Default: one per CPU.")
@click.option("--scheduler", "scheduler_address", metavar="ADDRESS", help="Run on a Dask cluster.")
def run_colorize(
    input_paths: tuple[Path, ...],
    output: str,
    hints_path: Path | None,
    palette_paths: tuple[Path, ...],
    format_name: str | None,
    no_sidecars: bool,
    force: bool,
    report_path: Path | None,
    worker_count: int | None,
    scheduler_address: str | None,
    **image_options: Any,
) -> None:
    """Colour photos and directories, with or without guides.

    PHOTOS are image files, directories of them, or - for stdin.
    """
    configure_malloc()
    if len(input_paths) == 1 and not (input_paths[0].is_dir() or scheduler_address):
        _preload_model(image_options["engine"], hints_path)

    from chromist.batch.executors import run_locally, run_on_cluster
    from chromist.batch.planning import make_plan
    from chromist.cli.batch_progress import redirect_stdio, report_progress

    suffix = _parse_format(format_name) if format_name else None
    options = _build_options(palette_paths, **image_options)
    if options.regions_directory and (len(input_paths) > 1 or input_paths[0].is_dir()):
        raise ChromistError("--save-regions takes one photo at a time")
    if options.layer and (suffix or Path(output).suffix.lower()) == ".psd":
        raise ChromistError("--layer does not apply to PSD, which has its own colour layers")
    if options.dense_mask_path and not options.dense_path:
        raise ChromistError("--dense-mask needs --dense")
    if options.within_path and not hints_path:
        raise ChromistError("--within needs --hints")
    with redirect_stdio(input_paths, output, suffix) as paths:
        plan = make_plan(
            paths.input_paths,
            paths.output,
            options,
            hints_path=hints_path,
            suffix=suffix,
            use_sidecars=not no_sidecars,
            force=force,
        )
        plan.input_paths += palette_paths
        if scheduler_address:
            results = run_on_cluster(plan.jobs, options, scheduler_address, print_message)
        else:
            results = run_locally(plan.jobs, options, worker_count)
        with closing(results):
            report_progress(plan, results, paths, report_path=report_path)


def _preload_model(engine: str | None, hints_path: Path | None) -> None:
    """Load the model in a thread while this one imports the rest. The job reports any error."""
    from chromist.models.archive import load_model
    from chromist.utils.parallel import async_map

    if not engine and hints_path and hints_path.suffix.lower() == ".json":
        return  # the project may name any engine
    async_map(lambda name: load_model(name).load_graphs(), [engine or "semantic"])


def _parse_format(format_name: str) -> str:
    """Return the file suffix for the value of --format."""
    from chromist.image_io.writers.formats import OUTPUT_FORMATS

    suffix = "." + format_name.lower().lstrip(".")
    if suffix not in OUTPUT_FORMATS:
        names = ", ".join(known_suffix[1:] for known_suffix in OUTPUT_FORMATS)
        raise ChromistError(f"--format must be one of {names}, not {format_name!r:.60}")
    return suffix


def _build_options(
    palette_paths: tuple[Path, ...],
    *,
    engine: str | None,
    region_options: tuple[str, ...],
    labels_path: Path | None,
    label_options: tuple[str, ...],
    **fields: Any,
) -> "ColorizeOptions":
    """`fields` are the options that `ColorizeOptions` takes under the same name."""
    from chromist.batch.options import ColorizeOptions
    from chromist.guides.guides import ENGINES, Guides
    from chromist.guides.io.label_map import build_regions
    from chromist.image_io.writers.formats import validate_quality

    masks = parse_key_value_options(region_options, "--region", "MASK=SWATCH")
    regions = build_regions(
        [(os.path.abspath(mask_path), swatch_name) for mask_path, swatch_name in masks],
        labels_path and labels_path.absolute(),
        dict(parse_key_value_options(label_options, "--label", "LABEL=SWATCH")),
        palette_paths,
    )
    if engine and engine not in ENGINES and os.path.exists(engine):
        engine = os.path.abspath(engine)
    absolute_fields = {name: _make_absolute(value) for name, value in fields.items()}
    options = ColorizeOptions(engine=engine, regions=tuple(regions), **absolute_fields)
    # These report an invalid value once, and not once per photo.
    Guides(**options.get_guide_overrides())
    validate_quality(options.quality)
    return options


def _make_absolute(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_make_absolute, value))
    return value.absolute() if isinstance(value, Path) else value
