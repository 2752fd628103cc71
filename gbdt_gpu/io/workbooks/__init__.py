"""Read Excel workbooks, by way of CSV, so that a sheet gives the model of its exported text."""
