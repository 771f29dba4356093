from flowers.cli import main

main()
