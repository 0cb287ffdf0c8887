"""Train, evaluate, assess and publish. Import the submodules: this one stays empty so that `dsg --help` is quick."""
