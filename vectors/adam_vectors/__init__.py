"""The golden vectors, their schema and their manifest. Data only: `adam-conformance vectors` writes it."""
