# A table of paths and labels: .csv, .tsv, .txt or .xlsx.
kind: csv
