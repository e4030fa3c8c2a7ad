"""Read the exports of bibliographic databases and reference managers. Each reader imports its library late."""
