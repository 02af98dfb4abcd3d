from opc.cli.main import main

main()
