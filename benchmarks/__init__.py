"""The commands behind the manual's figures. Run each from the top of the checkout, with python -m."""
