from autobayes.cli.app import main

main()
