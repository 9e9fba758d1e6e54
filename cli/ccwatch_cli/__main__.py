from ccwatch_cli.main import main

main()
