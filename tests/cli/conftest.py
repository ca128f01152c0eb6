import logging
from types import SimpleNamespace

import pytest

from reid_cli.app import main


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Run a command in this process, assert its exit status, and return its stdout and stderr."""
    loggers = [logging.getLogger(name) for name in ("reid_sdk", "reid_train", "reid_export")]

    def run_command(*arguments, status=0):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            for logger in loggers:  # restores the logging configuration that `main` replaces
                for name in ("handlers", "propagate", "level"):
                    patch.setattr(logger, name, getattr(logger, name))
            with pytest.raises(SystemExit) as exit_info:
                main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return run_command
