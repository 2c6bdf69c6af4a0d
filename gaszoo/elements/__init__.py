"""One file per kind of element: its attributes, its columns, its law and its derivatives."""
