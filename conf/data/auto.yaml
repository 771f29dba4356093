# Goes by what data.path holds.
kind: auto
