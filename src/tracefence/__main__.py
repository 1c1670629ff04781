from tracefence.cli.main import main

main()
