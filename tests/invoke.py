"""Runs the command in this process, with stdout and stderr apart."""

from click.testing import CliRunner

from crabwrap.cli.main import cli


def invoke(words, **options):
    try:
        runner = CliRunner(mix_stderr=False)
    except TypeError:  # click 8.2 always keeps them apart
        runner = CliRunner()
    return runner.invoke(cli, list(map(str, words)), catch_exceptions=False, **options)
