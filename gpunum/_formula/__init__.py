"""Names that only the first release's pickles refer to. Nothing else belongs here."""
