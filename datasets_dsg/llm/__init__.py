"""Language models: the back ends and the reply cache."""
