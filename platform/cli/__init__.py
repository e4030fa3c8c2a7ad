"""What the commands share: parsing, help and output."""
