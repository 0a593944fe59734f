"""Runs programs that must succeed."""

import subprocess


def call(*words, **options):
    """What it prints."""
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
