"""The records of JSON format 1, in one module for each package that defines model kinds.

The record names and keys in these modules are the format: saved files depend on them. Classes and attributes
are free to change. Changing a name or a key needs a new version in `json_format`, with a migration.
"""
