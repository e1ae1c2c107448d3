"""Makes records safe to share."""
