"""A module or package for each kind of data. A source yields samples and never decodes."""
