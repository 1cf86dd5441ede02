"""A reader and writer for each kind of text. Each gives plain `text`, and converts offsets."""
