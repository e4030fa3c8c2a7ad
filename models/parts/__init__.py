"""What several models share: encoders, decoders and layers."""
