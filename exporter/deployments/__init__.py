"""Model servers that say what they are: their messages, and the ones an exporter knows."""
