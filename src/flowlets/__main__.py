from flowlets.cli.main import main

main()
