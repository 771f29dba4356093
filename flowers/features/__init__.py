"""The features of a data set, each computed once and then cached."""
