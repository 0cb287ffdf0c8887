"""Until its callers use `job`."""

new_accelerator = new_config = None
