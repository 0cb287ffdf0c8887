"""Model card templates, shipped inside the package as `dsg.model_cards`."""
