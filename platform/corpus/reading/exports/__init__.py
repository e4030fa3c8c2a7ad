"""What bibliographic databases and reference managers export. Each library is imported when its format is met."""
