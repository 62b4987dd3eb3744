"""Where releases live: venvs that trtcompat provisions, interpreters that exist already, and the GPUs."""
