"""The named figures. Each is a tidy frame and a call or two of `report.plots`."""
