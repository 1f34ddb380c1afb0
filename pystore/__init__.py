"""An embedded analytical table store."""
