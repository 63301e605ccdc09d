"""Internal: the formats and checks of wheels, test reports, records and index pages."""
