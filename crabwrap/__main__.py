from crabwrap.cli.main import main

main()
