# A table with a path column and a label column.
kind: csv
