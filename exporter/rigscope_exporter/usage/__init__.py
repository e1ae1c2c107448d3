"""Who holds each GPU, and how much each owner has used."""
