from banditsweep.cli import main

main()
